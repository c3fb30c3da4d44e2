"""The bundled samples, and the options that the demo gives them."""

from pagella.api.demo import OPTIONS
from pagella.benchmarks import SAMPLES

EXAM, TEXTS, TREEBANK = (SAMPLES[name] for name in ("exam", "classify", "constraints"))
TEXT_OPTIONS, TREEBANK_OPTIONS = OPTIONS["classify"], OPTIONS["constraints"]
