"""Embed the items' pictures, each once and small enough for a page."""

from collections.abc import Sequence

from pagella.data.pictures import data_url
from pagella.results.result import Result

_SIDE = 1000  # pixels


def page_pictures(results: Sequence[Result]) -> dict[str, str]:
    """Return each one's data URL by name. One that is lost is left out, and its item says so."""
    paths = {
        name: path
        for result in results
        for item in result.items
        for name in item.pictures
        if (path := result.run.picture(name)).is_file()
    }
    return {name: data_url(path, _SIDE) for name, path in paths.items()}
