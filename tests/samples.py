"""The bundled samples, and the options that the demo gives them."""

from pagella.api.demo import OPTIONS
from pagella.benchmarks import SAMPLES

EXAM, TEXTS, TREEBANK = (SAMPLES[name] for name in ("exam", "classify", "constraints"))
TEXT_OPTIONS, TREEBANK_OPTIONS = OPTIONS["classify"], OPTIONS["constraints"]


def ntrex_documents(reference):
    """NTREX's Italian news articles, each with its lines stripped."""
    folder, documents = reference / "data/ntrex-it", {}
    names = (folder / "DOCUMENT_IDS.tsv").read_text("utf-8").splitlines()
    lines = (folder / "newstest2019-ref.ita.txt").read_text("utf-8").splitlines()
    for name, line in zip(names, lines, strict=True):
        documents.setdefault(name, []).append(line.strip())
    return ["\n".join(lines) for lines in documents.values()]
