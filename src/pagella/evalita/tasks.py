"""The shared tasks: each one's words, files and official metric. A new task is one more entry."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from pagella.core.downloads import Download
from pagella.evalita.labels import Label, binary

Metric = Literal["macro_f1", "accuracy"]


@dataclass(frozen=True)
class SubmissionFormat:
    columns: tuple[str, ...]  # those of subtasks that Pagella does not run stay empty
    header: bool = False
    quoted_csv: bool = False  # or else tab-separated, with raw quotes
    by_position: bool = False  # the official scorer reads no ids


@dataclass(frozen=True)
class SharedTask:
    title: str
    labels: tuple[Label, ...]
    submission: SubmissionFormat
    files: tuple[str, ...] = ()  # the names of the gold file, the preferred one first
    origin: Download | str = ""  # open data, or else where to ask for it
    size: int | None = None  # of the official test set
    positives: Mapping[str, int] = field(default_factory=dict)  # in the official test set
    layouts: tuple[tuple[str, ...], ...] = ()  # the columns of a file that has no header
    form: Literal["table", "sentipolc", "ami", "gxg"] = "table"
    texts_file: str = ""  # where the texts are, if the gold file lacks them or cuts them
    kept: tuple[str, ...] = ()  # other columns to store with each text
    template: str = "{text} Questa frase è {mask}"
    metric: Metric = "macro_f1"
    # The labels that each official score averages, the headline first. Empty: one over all.
    subtasks: Mapping[str, tuple[str, ...]] = field(default_factory=dict)


_HATE = binary("hs", "offensiva")
_HASPEEDE_LAYOUTS = (("id", "text", "hs"), ("id", "hs", "text"))

IRONITA = SharedTask(
    title="IronITA 2018: irony in tweets",
    labels=(binary("irony", "ironica"),),
    submission=SubmissionFormat(("idtwitter", "irony", "sarcasm"), header=True),
    files=(
        "test_gold_ironita2018.xlsx",
        "test_gold_ironita2018.[ct]sv",
        "test_gold_ironita2018_anon_rev*.[ct]sv",
    ),
    origin=Download(
        "evalita2018/data",
        "efa82953a30726c4e95639b066552ed240e5b0eb",
        {
            "IronITA/evaluation_ironita2018/test_gold_ironita2018.xlsx": (
                "4bd7c9bc81935f082b0e964dd6c924f74aa9584a00d58f59055ac4fcdc2b38e2"
            )
        },
    ),
    size=872,
    positives={"irony": 435},
    layouts=(("id", "text", "irony", "sarcasm", "topic"),),
)

SENTIPOLC = SharedTask(
    title="SENTIPOLC 2016: polarity, subjectivity and irony in tweets",
    labels=(
        binary("subj", "soggettiva", "oggettiva"),
        binary("opos", "positiva"),
        binary("oneg", "negativa"),
        binary("iro", "ironica"),
    ),
    submission=SubmissionFormat(
        ("idtwitter", "subj", "opos", "oneg", "iro", "lpos", "lneg", "top"), quoted_csv=True
    ),
    files=(
        "sentipolc16_gold2000_text.csv",
        "test_set_sentipolc16_gold2000.csv",
        "test_set_sentipolc16_gold2000_anon_rev*.csv",
    ),
    origin=Download(
        "evalita2016/data",
        "dad1265a6543e94fecbb9f7cd6a30e8f133f4d5c",
        {
            "sentipolc/sentipolc16_gold2000_text.csv": (
                "851243329a219f1b1ae46d3c989cdc2d9a119d82e049140938a44e018fe9bcb7"
            )
        },
    ),
    size=2000,
    positives={"subj": 1305, "opos": 352, "oneg": 770, "iro": 235},
    layouts=(("idtwitter", "subj", "opos", "oneg", "iro", "lpos", "lneg", "top", "text"),),
    form="sentipolc",
    kept=("top",),
    subtasks={"polarity": ("opos", "oneg"), "subjectivity": ("subj",), "irony": ("iro",)},
)

AMI = SharedTask(
    title="AMI 2020: misogyny and aggressiveness in tweets",
    labels=(binary("misogynous", "misogina"), binary("aggressiveness", "aggressiva")),
    submission=SubmissionFormat(("id", "misogynous", "aggressiveness")),
    files=("AMI2020_test_raw_gt.tsv", "AMI2020_test_raw_gold*.tsv"),
    origin="github.com/dnozza/ami2020",
    size=1000,
    positives={"misogynous": 500, "aggressiveness": 176},
    layouts=(("id", "text", "misogynous", "aggressiveness"),),
    form="ami",
    texts_file="AMI2020_test_raw.tsv",
)

CLASSIFY = SharedTask(
    title="Your own texts and classes",
    labels=(Label("label", {}),),
    submission=SubmissionFormat(("id", "label"), header=True),
)


def _haspeede(site: str, code: str, hateful: int) -> SharedTask:
    return SharedTask(
        title=f"HaSpeeDe 2018: hate speech on {site}",
        labels=(_HATE,),
        submission=SubmissionFormat(("id", "text", "hs")),
        files=(f"haspeede_{code}-reference.tsv", f"haspeede_{code}-reference_anon*.tsv"),
        origin="github.com/msang/haspeede",
        size=1000,
        positives={"hs": hateful},
        layouts=_HASPEEDE_LAYOUTS,
    )


def _haspeede2(genre: str, size: int, hateful: int) -> SharedTask:
    stem, columns = f"haspeede2_reference_taskAB-{genre}", ("id", "text", "hs", "stereotype")
    return SharedTask(
        title=f"HaSpeeDe 2 (2020): hate speech in {genre}",
        labels=(_HATE,),
        submission=SubmissionFormat(columns, by_position=True),
        files=(f"{stem}.tsv", f"{stem}_anon_rev*.[ct]sv"),
        origin="github.com/msang/haspeede or the European Language Grid (corpus 7498)",
        size=size,
        positives={"hs": hateful},
        layouts=(columns, *_HASPEEDE_LAYOUTS),
    )


def _gxg(code: str, genre: str, size: int, gold_sha256: str, texts_sha256: str) -> SharedTask:
    gold, texts = f"test_{code}.gold", f"GxG_{genre}.txt"
    return SharedTask(
        title=f"GxG 2018: the author's gender ({genre})",
        labels=(Label("gender", {"M": ("uomo",), "F": ("donna",)}, positive="F"),),
        submission=SubmissionFormat(("id", "gender")),
        files=(gold,),
        origin=Download(
            "malvinanissim/gxg",
            "a7b1b895ffcf7febd876f6c50cc916d9a4043740",
            {f"Data/Gold/{gold}": gold_sha256, f"Data/Test/{texts}": texts_sha256},
        ),
        size=size,
        positives={"gender": size // 2},
        layouts=(("id", "gender"),),
        form="gxg",
        texts_file=texts,
        kept=("doc",),
        template="{text} L'autore di questa frase è {mask}",
        metric="accuracy",
    )


TASKS = {
    "ironita": IRONITA,
    "sentipolc": SENTIPOLC,
    "haspeede-tw": _haspeede("Twitter", "TW", hateful=324),
    "haspeede-fb": _haspeede("Facebook", "FB", hateful=677),
    "haspeede2-tweets": _haspeede2("tweets", size=1263, hateful=622),
    "haspeede2-news": _haspeede2("news", size=500, hateful=181),
    "ami": AMI,
    "gxg-ch": _gxg(
        "CH",
        "Children",
        200,
        "8187a2cddbb6add16a8217102359b81539ce1f4dca1bd69d99beae8b63896206",
        "f3c3509f39ce8aea7048ec9a1ad92a48b13f2700b09f2255d0ed25305b23eb8e",
    ),
    "gxg-di": _gxg(
        "DI",
        "Diary",
        74,
        "70689ed1e4ee6c9f85189175c1adbceb1aa6f1efa65481bf2a3883b52d0be2e1",
        "329e4c7e9aec20db589b6e805006be63adb6a9fe67ae93ff57ed95974a12e65e",
    ),
    "gxg-jo": _gxg(
        "JO",
        "Journalism",
        200,
        "eef8bc59114cee36fdd4e45bad7f775dc61ff202eed1f7f0feb52dd88ebb1ff8",
        "01c6c15ad86e97e619528750928a4c3b38f5b6d8a076c887a3da758e8e72db3a",
    ),
    "gxg-tw": _gxg(
        "TW",
        "Twitter",
        6000,
        "e7b102b2cf2aa5a12c493116f6d5bfcd65cc754532b73018f5c3681178fd8c89",
        "4c5c8b50918d76f4794c5bc8bd1d830df3082d3fba2987582f9e0cc858471c93",
    ),
    "gxg-yt": _gxg(
        "YT",
        "YouTube",
        4400,
        "bbc20440853cbe4bbb97d32420825987ef8a2dab7f729a787dcf188c6e0ed50b",
        "e5fa241b319d58780cb2a34c24ac18278701bc3b593a3df2404a85ebe102057c",
    ),
    "classify": CLASSIFY,
}
