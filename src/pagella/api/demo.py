"""Each kind of task on the bundled samples, with small models."""

from pathlib import Path
from typing import Any

from pagella.api.results import Results
from pagella.api.running import run
from pagella.benchmarks import SAMPLES, Name
from pagella.benchmarks.own.figures import draw_exam
from pagella.core.cache import write_whole
from pagella.core.errors import PagellaError
from pagella.core.options import NO_PARSER
from pagella.models.parser import Parser
from pagella.results.result import Result

OPTIONS: dict[str, dict[str, Any]] = {
    "exam": {"by": ("materia",)},
    "classify": {"template": "{text} Si parla di {mask}.", "label": ("sport", "musica", "cucina")},
    "constraints": {
        "properties": "VERB,ADJ",
        "values": "0,1,2",
        "samples": 4,
        "shots": 3,
        "max_tokens": 32,
    },
}
_WRITTEN_TASK = b"""title = "Following instructions"
kind = "text"
area = "writing"
data = "instructions.jsonl"
scorer = "instructions"
max_tokens = 48

[[prompts]]
text = "{prompt}"
"""


def demo(model: str, masked: str, vision: str, parser: str | None, folder: Path) -> Results:
    warnings, samples = [], folder / "samples"
    for path in SAMPLES.values():  # where the tutorial, and anyone who is curious, can find them
        write_whole(samples / path.name, [path.read_bytes()])
    write_whole(samples / "instructions.toml", [_WRITTEN_TASK])
    if parser is None:
        try:
            Parser().prepare()
        except PagellaError:
            parser = NO_PARSER
            warnings.append(
                "Stanza's Italian models could not be downloaded, so the sentences were not "
                "parsed. If you have the models, pass --parser FOLDER."
            )

    def evaluate(model_name: str, task: Name, **options: Any) -> list[Result]:
        out = folder / Path(model_name).name.lower()
        return list(run(task, model_name, out=out, **options).results)

    def sample(model_name: str, task: str, **options: Any) -> list[Result]:
        data = samples / SAMPLES[task].name
        return evaluate(model_name, task, data=data, **OPTIONS[task], **options)

    results = sample(model, "exam") + sample(model, "classify")
    results += evaluate(model, samples / "instructions.toml")
    results += sample(model, "constraints", parser=parser) + sample(masked, "classify")
    if vision.lower() != "none":
        figures = draw_exam(samples, pictures=3)
        try:
            results += evaluate(vision, "exam", data=figures, name="figures")
        except PagellaError as error:
            warnings.append(f"The questions with pictures were not asked. {error}")
    return Results(results, warnings)
