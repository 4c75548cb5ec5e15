"""Addresses, certificates and tokens."""

import ipaddress
from pathlib import Path

from simhitch.contract import InputError
from simhitch.files.atomic import PathLike

AUTHORIZATION = "authorization"
_SHORTEST_TOKEN, _LONGEST_TOKEN = 16, 1024
_MOST_BYTES = 2**20


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def host_and_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def read_bearer(path: PathLike) -> str:
    """The value of the authorization header, from a file that holds a token."""
    token = _read("token", path).strip()
    fits = _SHORTEST_TOKEN <= len(token) <= _LONGEST_TOKEN
    if not (fits and token.isascii() and token.isprintable()):
        raise InputError(
            f"{path} must hold one line of {_SHORTEST_TOKEN} to {_LONGEST_TOKEN} ASCII characters;"
            " `openssl rand -hex 16` makes such a token"
        )
    return f"Bearer {token}"


def read_pem(what: str, path: PathLike) -> bytes:
    """A file that holds a "certificate" or a "private key"."""
    text = _read(what, path)
    if f"{what.upper()}-----" not in text:
        raise InputError(f"{path} holds no {what} in PEM form")
    return text.encode()


def _read(what: str, given: PathLike) -> str:
    path = Path(str(given)).expanduser()
    if not path.is_file():
        raise InputError(f"there is no {what} file at {path}")
    if path.stat().st_size > _MOST_BYTES:
        raise InputError(f"{path} is over 1 MB, too large for a {what}")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, so it cannot be read as a {what}") from None
