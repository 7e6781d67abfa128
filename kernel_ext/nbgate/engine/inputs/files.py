"""The files that a step reads as instructions, as readings that a grant can bind."""

import contextlib
import hashlib
from collections.abc import Iterator
from pathlib import Path

from nbgate.core.canonical import digest
from nbgate.core.limits import MB
from nbgate.core.model.records import Kind, Reading
from nbgate.core.values.secret_files import secrets_in_file
from nbgate.core.values.text import clip, count
from nbgate.runs.home import Home

MISSING = "missing"
_KEPT_BYTES = 1 * MB  # A text up to this size is stored, so that drift in it shows as a diff.


def read_file(home: Home, path: Path, name: str) -> Reading:
    """Read a file or a folder by its content. One that is missing or unreadable is a reading too."""
    try:
        if path.is_dir():
            listing = _listing(path)
            summary = f"a folder of {count(len(listing), 'file')}"
            return Reading(Kind.FILE, name, digest(repr(listing)), summary, home.vault.put_tree(listing))
        if not path.is_file():
            return Reading(Kind.FILE, name, MISSING, "there is no such file", unreadable=True)
        size = path.stat().st_size
        if size <= _KEPT_BYTES and b"\0" not in (data := path.read_bytes()):
            text = as_text(data)
            found = _digest_past_secrets(home, path, text)
            return Reading(Kind.FILE, name, found, clip(home.vault.redact(text)), home.vault.put_tree(text))
        found = _file_digest(path)
        return Reading(Kind.FILE, name, found, f"{size:,} bytes, SHA-256 {found[:16]}")
    except OSError as error:
        return Reading(Kind.FILE, name, "unreadable", str(error.strerror), unreadable=True)


def digest_alone(home: Home, path: Path) -> str:
    """Return the digest of a file or a folder, or "" if it cannot be read. Nothing of it is stored."""
    with contextlib.suppress(OSError):
        if path.is_dir():
            return digest(repr(_listing(path)))
        if path.is_file():
            is_small = path.stat().st_size <= _KEPT_BYTES
            return _digest_past_secrets(home, path, as_text(path.read_bytes())) if is_small else _file_digest(path)
    return ""


def _digest_past_secrets(home: Home, path: Path, text: str) -> str:
    """Learn the secrets in a file's text, and return a digest from which they cannot be guessed."""
    for owner, secret in secrets_in_file(path.name, text):
        home.masker.add_in_bulk(owner, secret, guessed=False)
    bound = home.vault.for_digest(text)
    return home.vault.unguessable(digest(bound), bound)


def _listing(folder: Path) -> dict[str, str]:
    return {str(file.relative_to(folder)): _file_digest(file) for file in _files_under(folder)}


def as_text(data: bytes) -> str:
    """Decode a file's content without loss."""
    return data.decode("utf-8", "surrogateescape")


def text_digest(home: Home, text: str) -> str:
    """Return the digest of a file's text, from which no secret of the contract can be guessed."""
    return digest(home.vault.for_digest(text))


def _files_under(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.rglob("*")):
        if path.is_file() and not {".git", "__pycache__", ".ipynb_checkpoints"} & set(path.relative_to(folder).parts):
            yield path


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
