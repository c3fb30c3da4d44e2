"""All three protocols on the bundled samples, with small models."""

from collections.abc import Iterator
from pathlib import Path

from pagella import constraints, evalita, exams
from pagella.api.results import Results, unwrap
from pagella.api.running import run
from pagella.core.errors import PagellaError
from pagella.models.parser import Parser


def demo(model: str, masked: str, parser: str | None, folder: Path) -> Iterator[Results]:
    """Yield each protocol's results as soon as they are ready."""
    causal_run, masked_run = (folder / Path(name).name.lower() for name in (model, masked))
    yield run("exam", model, data=exams.SAMPLE, out=causal_run, **exams.SAMPLE_OPTIONS)
    for name, out in [(model, causal_run), (masked, masked_run)]:
        yield run("classify", name, data=evalita.SAMPLE, out=out, **evalita.SAMPLE_OPTIONS)

    missing = []
    if parser is None:
        try:
            Parser().prepare()
        except PagellaError:
            parser = constraints.NO_PARSER
            missing.append(
                "Stanza's Italian models could not be downloaded, so the sentences were not "
                "parsed: consistency is shown, but not generation or recognition. "
                "If you have the models, pass --parser FOLDER."
            )
    options = {**constraints.SAMPLE_OPTIONS, "parser": parser}
    results = run("constraints", model, data=constraints.SAMPLE, out=causal_run, **options)
    yield Results(unwrap(results)[0], missing)
