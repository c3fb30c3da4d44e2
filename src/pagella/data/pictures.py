"""The picture cache. A picture is named by its checksum, and requests hold only that name."""

import base64
import hashlib
import io
from pathlib import Path
from typing import TYPE_CHECKING

from pagella.core import limits
from pagella.core.cache import cache_folder, write_whole
from pagella.core.errors import PagellaError

if TYPE_CHECKING:
    from PIL.Image import Image

_SUFFIXES = {"PNG": "png", "JPEG": "jpeg", "MPO": "jpeg", "WEBP": "webp"}  # phones write MPO
_FORMATS = ("PNG", "JPEG", "WEBP")


class PictureError(Exception):
    """Why a picture cannot be used, in words that fit after its name."""


def store_picture(content: bytes) -> str:
    """Check a picture, store it in the cache and return its name."""
    from PIL import Image, UnidentifiedImageError

    check_size(len(content))
    checksum = hashlib.sha256(content).hexdigest()[:24]
    for suffix in _SUFFIXES.values():
        if cache_path(name := f"{checksum}.{suffix}").exists():
            return name
    too_large = f"has over {limits.PICTURE_PIXELS:,} pixels"
    try:
        with Image.open(io.BytesIO(content), formats=_FORMATS) as image:
            if image.width * image.height > limits.PICTURE_PIXELS:
                raise PictureError(too_large)
            _to_rgb(image)
            name = f"{checksum}.{_SUFFIXES[image.format or '']}"
    except Image.DecompressionBombError:
        raise PictureError(too_large) from None
    except UnidentifiedImageError:
        is_not = "is an SVG drawing, and not" if b"<svg" in content[:4096] else "is not"
        raise PictureError(f"{is_not} a PNG, JPEG or WebP picture") from None
    except (OSError, ValueError, SyntaxError) as error:
        raise PictureError(f"is damaged ({error})") from None
    write_whole(cache_path(name), [content])
    return name


def check_size(size: int) -> None:
    if size > limits.PICTURE_BYTES:
        raise PictureError(f"has over {limits.PICTURE_BYTES:,} bytes")


def cache_path(name: str) -> Path:
    return cache_folder("pictures", Path(name).name)


def open_picture(path: Path) -> "Image":
    from PIL import Image

    try:
        with Image.open(path, formats=_FORMATS) as image:
            return _to_rgb(image)
    except OSError as error:
        raise PagellaError(f"{path} cannot be read ({error}): delete it, and run again.") from None


def data_url(path: Path, longest_side: int | None = None) -> str:
    """Encode a picture as a data URL for a model, or as a thumbnail of `longest_side`."""
    image, file = open_picture(path), io.BytesIO()
    if longest_side:
        image.thumbnail((longest_side, longest_side))
    # A photograph would be ten times the size as a PNG.
    subtype = "webp" if longest_side else "jpeg" if path.suffix == ".jpeg" else "png"
    image.save(file, subtype, quality=85 if longest_side else 95)
    return f"data:image/{subtype};base64,{base64.b64encode(file.getvalue()).decode()}"


def _to_rgb(image: "Image") -> "Image":
    """Turn a picture upright and put it on white, as a viewer does, and drop its metadata."""
    from PIL import Image, ImageOps

    upright = ImageOps.exif_transpose(image)
    if upright.mode.startswith("I"):  # of 16 bits, which converting would clip to white
        upright = upright.convert("I").point(lambda value: value / 257)
    canvas, rgba = Image.new("RGB", upright.size, "white"), upright.convert("RGBA")
    canvas.paste(rgba, mask=rgba)
    return canvas
