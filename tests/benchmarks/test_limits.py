"""Task files, study files and lm-eval's logs that are too large, too deep or mangled."""

import random

import pytest

from pagella import InputError, benchmarks, import_lm_eval
from pagella.benchmarks.studyfile import BUNDLED, read_study
from pagella.core import limits

READERS = {
    "task.toml": lambda path: benchmarks.resolve(benchmarks.find_one(path), None, {}),
    "study.toml": lambda path: read_study(str(path)),
    "results.json": lambda path: import_lm_eval(path, out=path.with_name("run")),
}


@pytest.mark.parametrize("name", READERS)
def test_a_file_past_its_size_is_refused_unread(name, tmp_path):
    with (path := tmp_path / name).open("wb") as file:
        file.truncate(1 + (limits.FILE_BYTES if name.endswith("json") else limits.TASK_FILE_BYTES))
    with pytest.raises(InputError, match=r"past the limit of .* bytes"):
        READERS[name](path)


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize("depth", [30, 100_000])
def test_deep_nesting_is_refused(name, depth, tmp_path):
    nested, path = "[" * depth + "]" * depth, tmp_path / name
    path.write_text(f'{{"results": {nested}}}' if name.endswith("json") else f"tasks = {nested}")
    with pytest.raises(InputError, match=r"levels of nesting|look at results"):
        READERS[name](path)


@pytest.mark.parametrize("name", ["task.toml", "study.toml"])
@pytest.mark.parametrize("line", ["{} = 1", "[{}]"])
def test_a_key_of_very_many_parts_is_refused(name, line, tmp_path):
    """tomllib takes the square of their number, in time and in memory."""
    (path := tmp_path / name).write_text(line.format("a." * 300_000 + "a"))
    with pytest.raises(InputError, match="levels of nesting"):
        READERS[name](path)


@pytest.mark.parametrize("name", ["task.toml", "study.toml"])
def test_a_mangled_file_is_read_or_refused_in_a_sentence(name, tmp_path):
    draw, path, refused = random.Random(0), tmp_path / name, 0
    sound = (
        BUNDLED.glob("*")
        if name == "study.toml"
        else (f.path for f in benchmarks.bundled().values())
    )
    texts = [each.read_text("utf-8").splitlines() for each in sorted(sound)]
    for _ in range(300):
        lines = list(draw.choice(texts))
        at, other = draw.randrange(len(lines)), draw.choice(draw.choice(texts))
        key, value = lines[at].partition("=")[0], other.partition("=")[2]
        lines[at] = draw.choice(["", other, f"{key}={value}", lines[at][: draw.randrange(80)]])
        path.write_text("\n".join(lines), "utf-8")
        try:
            READERS[name](path)
        except InputError:
            refused += 1
    assert 30 < refused < 270
