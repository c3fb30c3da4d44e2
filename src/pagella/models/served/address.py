"""A server's address, and the credentials that may be sent to it."""

import os
import re
from base64 import b64encode
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import parse_qsl, unquote, urlsplit

from pagella.core.errors import InputError

_HIDDEN = "[hidden]"
_SECRET = re.compile(r"(?i)(key|token|secret|signature|password)$|^(sig|code|auth\w*)$")  # names
_REVEALING = 8  # characters of a secret that are too many to show


@dataclass(frozen=True)
class Address:
    url: str  # without credentials or query, so it may be stored and printed
    login: str = field(repr=False)  # user:password
    query: dict[str, str] = field(repr=False)
    is_typed: bool = True  # by the user, and not named by a file that may be a stranger's

    @property
    def public_query(self) -> list[tuple[str, str]]:
        """The parts of the query that are no secrets, and may choose a model."""
        return sorted(pair for pair in self.query.items() if not _SECRET.search(pair[0]))

    @property
    def key_variables(self) -> list[str]:
        """The environment variables whose key may go to this server, in order."""
        variables = ["PAGELLA_API_KEY_" + re.sub(r"\W", "_", self.host.upper())]
        if self.is_typed:
            variables.append("PAGELLA_API_KEY")
        if self.is_openai:
            variables.append("OPENAI_API_KEY")
        return variables

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def is_loopback(self) -> bool:
        try:
            return ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    @property
    def is_openai(self) -> bool:
        return self.url.startswith("https:") and f".{self.host}".endswith(".api.openai.com")


@dataclass(frozen=True)
class Credentials:
    source: str  # where they came from, for messages
    authorization: str = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)

    def hide(self, text: str) -> str:
        """Blot out secrets, which servers echo whole, cut short, or starred in the middle."""
        for secret in self.secrets:
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", _HIDDEN, text)
        # A placeholder such as "x" must not blot out every word that has an x.
        long = [secret for secret in self.secrets if len(secret) >= _REVEALING]
        ends = [end for secret in long for end in (secret[:_REVEALING], secret[-_REVEALING:])]
        return " ".join(
            _HIDDEN if any(fragment in word for fragment in ("***", *ends)) else word
            for word in text.split()
        )


def parse_address(text: str, is_typed: bool = True) -> Address:
    try:
        parts = urlsplit(text.strip())
        is_valid = parts.scheme in ("http", "https") and parts.port != 0
        is_valid = is_valid and re.fullmatch(r"[\w.:-]+", parts.hostname or "") is not None
    except ValueError:
        is_valid = False
    # An unescaped / ? or # in a password would leave its rest where it is stored or shown.
    if not is_valid or "@" in parts.fragment + parts.query or re.search(r"[^/]@|\s", parts.path):
        # The URL is not repeated, since it may hold a password.
        raise InputError(
            "--endpoint is not a URL such as http://127.0.0.1:8000/v1: correct it, "
            "and percent-encode any password in it."
        )
    login, _, host_and_port = parts.netloc.rpartition("@")
    path = re.sub(r"(/chat)?/completions$", "", parts.path.rstrip("/")) or "/v1"
    url = f"{parts.scheme}://{host_and_port.lower()}{path}"
    return Address(url, unquote(login), dict(parse_qsl(parts.query)), is_typed)


def find_credentials(address: Address) -> Credentials:
    in_query = [value for value in address.query.values() if len(value) >= _REVEALING]
    if address.login:
        user, _, password = address.login.partition(":")
        basic = b64encode(f"{user}:{password}".encode()).decode()
        secrets = filter(None, [basic, password or user, *in_query])
        return Credentials("the login in the URL", f"Basic {basic}", tuple(secrets))
    for variable in address.key_variables:
        if key := os.environ.get(variable, "").strip():
            if not (key.isascii() and key.isprintable()):
                raise InputError(f"{variable} holds a character that no key has: set it again.")
            return Credentials(variable, f"Bearer {key}", (key, *in_query))
    return Credentials("no key", "", tuple(in_query))
