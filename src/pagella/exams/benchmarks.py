"""The exams. One more in the Invalsi schema is one more entry here."""

from dataclasses import dataclass

from pagella.core.task import Area


@dataclass(frozen=True)
class Benchmark:
    title: str
    area: Area
    origin: str | None = None  # as --data would name it
    files: tuple[str, ...] = ()  # what its file is called in a folder, without the extension
    size: int | None = None  # questions that can be scored by likelihood
    written_size: int | None = None
    letters: str = "ABCD"  # scored in every multiple-choice question, however many are printed
    olympiad: bool = False


BENCHMARKS = {
    "invalsi-mate": Benchmark(
        "Invalsi MATE: school mathematics, grades 2 to 13",
        "mathematics",
        origin="hf:ai4text/Invalsi/mate/validation",
        files=("invalsi_mate", "invalsi-mate"),
        size=400,
        written_size=420,
    ),
    "invalsi-ita": Benchmark(
        "Invalsi ITA: reading and grammar, grades 2 to 13",
        "reading",
        origin="hf:ai4text/Invalsi/ita/validation",
        files=("invalsi_ita", "invalsi-ita"),
        size=1117,
        written_size=1264,
    ),
    "olimpiadi": Benchmark(
        "Olimpiadi MATE: high-school competition problems",
        "mathematics",
        origin="hf:ai4text/Invalsi@olimpiadi//validation",
        files=("*olimpiadi*",),
        size=619,
        written_size=619,
        letters="ABCDE",
        olympiad=True,
    ),
    "exam": Benchmark("Your own exam", "other", files=("*",)),
}
