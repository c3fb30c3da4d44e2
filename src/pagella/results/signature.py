"""One line with all that affects an evaluation's scores. docs/runs.md explains its parts."""

from collections.abc import Mapping
from urllib.parse import urlsplit

from pagella.core.digests import digest
from pagella.core.requests import Identity
from pagella.store.evaluation import Evaluation

READING_VERSION = 4  # raised when a correction can change the mark of a written reply
# They say where a model was found, which changes nothing that it computes.
_LOCATION_FIELDS = ("name", "label", "origin", "revision")


def signature(evaluation: Evaluation, metrics_version: int, signed: Mapping[str, str | int]) -> str:
    """Join the parts of a signature. A setting that is left out has its default."""
    manifest = evaluation.manifest
    parts = [f"pagella:{manifest.libraries.get('pagella')}"]
    parts += [f"task:{_brief(manifest.task)}.v{manifest.version}"]
    parts += [f"definition:{evaluation.task.checksum}"] if evaluation.task.checksum else []
    parts += [f"data:{manifest.data.digest[:8]}", f"n:{manifest.data.items}"]
    for role, identity in manifest.backends.items():
        parts += _identity_parts(role, identity)
    always = ["method", "shots", "seed"]
    for name in dict.fromkeys([*always, *manifest.chosen]):
        role = name.removesuffix("_model")
        if manifest.settings.get(name) is not None and role not in manifest.backends:
            parts.append(f"{name}:{_brief(manifest.settings[name])}")
    # A signature of format 1 may be in print, and stays as it was while its score does.
    if (manifest.format, metrics_version) != (1, 1):
        parts.append(f"metrics:{metrics_version}")
    parts += [f"{name}:{value}" for name, value in signed.items()]
    parts += [f"room_to_think:{manifest.room_to_think}"] if manifest.room_to_think else []
    parts += [f"chat_template:{manifest.chat_template}"] if manifest.chat_template else []
    return "|".join(parts)


def _identity_parts(role: str, identity: Identity) -> list[str]:
    revision = f"@{identity['revision'][:8]}" if identity.get("revision") else ""
    prefix = "" if role == "model" else f"{role}-"
    rest = [
        f"{prefix}{name}:{_brief(without_path(value) if name == 'endpoint' else value)}"
        for name, value in identity.items()
        if name not in _LOCATION_FIELDS and value is not None
    ]
    return [f"{role}:{identity['name']}{revision}", *rest]


def without_path(url: str) -> str:
    """Replace any but the usual path of a URL with a checksum, since it may hold a token."""
    parts = urlsplit(url)
    path = parts.path if parts.path in ("", "/v1") else f"/#{digest(parts.path)[:8]}"
    return f"{parts.scheme}://{parts.netloc}{path}"


def _brief(value: object) -> str:
    """Spell a value, or give its checksum if it is long or would break the line."""
    text = ";".join(map(str, value)) if isinstance(value, list) else str(value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    fits = len(text) <= 48 and text.isprintable() and "|" not in text
    return text if fits else "#" + digest(value)[:8]
