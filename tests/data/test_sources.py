import shutil
import zipfile

import pytest

from pagella.core import limits
from pagella.core.errors import InputError, MissingDataError
from pagella.data.sources import locate


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "data/deep").mkdir(parents=True)
    (tmp_path / "data/deep/Invalsi_ITA.csv").write_text("real")
    (tmp_path / "data/._invalsi_ita.csv").write_text("a Mac's shadow")
    (tmp_path / "data/~$invalsi_ita.csv").write_text("Excel's lock")
    return tmp_path / "data"


@pytest.mark.parametrize("packing", [None, "zip", "gztar"])
def test_a_file_is_found_by_name_in_a_folder_or_archive(folder, packing):
    data = shutil.make_archive(folder, packing, folder) if packing else str(folder)
    assert [file.read_text() for file in locate(data, ["*invalsi_ita.csv"]).files] == ["real"]


def test_absent_and_ambiguous_files_are_told_apart(folder):
    with pytest.raises(MissingDataError, match=r"olimpiadi\.csv"):
        locate(str(folder), ["olimpiadi.csv"])
    (folder / "invalsi_ita.csv").write_text("another")
    with pytest.raises(InputError, match="several files"):
        locate(str(folder), ["invalsi_ita.csv"])


@pytest.mark.parametrize("packing", ["zip", "gztar"])
@pytest.mark.parametrize("limit", ["ARCHIVE_FILES", "ARCHIVE_BYTES"])
def test_an_archive_past_a_limit_is_refused(folder, monkeypatch, packing, limit):
    (folder / "large.csv").write_text("a" * 100_000)
    monkeypatch.setattr(limits, limit, {"ARCHIVE_FILES": 2, "ARCHIVE_BYTES": 50_000}[limit])
    with pytest.raises(InputError, match="past the limit"):
        locate(shutil.make_archive(folder, packing, folder), ["*.csv"])


def test_an_archive_cut_short_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.writestr("exam.csv", "a" * 1000)
    (tmp_path / "data.zip").write_bytes((tmp_path / "data.zip").read_bytes()[:500])
    with pytest.raises(InputError, match="cannot be unpacked"):
        locate(str(tmp_path / "data.zip"), ["*.csv"])
