"""Reading the files that people give us, and writing files whole or not at all."""

import codecs
import contextlib
import os
import re
import secrets
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from nbgate.core.errors import BadInput
from nbgate.core.limits import LIMITS, MB
from nbgate.core.runbook.notebook import Notebook, parse_json, parse_notebook
from nbgate.markdown import parse_markdown


def read_bytes(path: Path, limit: int = LIMITS.notebook_bytes) -> bytes:
    """Read a whole file. Raises BadInput if it is unreadable or has more than `limit` bytes."""
    try:
        with path.open("rb") as file:
            if os.fstat(file.fileno()).st_size <= limit:
                # A pipe has no size, so the limit is tested on what arrives as well.
                chunks, size = [], 0
                while size <= limit and (chunk := file.read(MB)):
                    chunks.append(chunk)
                    size += len(chunk)
                if size <= limit:
                    return b"".join(chunks)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from None
    raise BadInput(f"{path} is larger than the limit of {limit // MB} MB.")


def read_text(path: Path, limit: int = LIMITS.yaml_bytes) -> str:
    """Read a text file as UTF-8, or as its byte-order mark says, with line ends made LF. Raises BadInput."""
    data = read_bytes(path, limit)
    encoding = "utf-8-sig"
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encoding = "utf-32"
    elif data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif data[:2].count(0) == 1:
        encoding = "utf-16-le" if data[0] else "utf-16-be"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{path} is not UTF-8 text (line {line}). Save it as UTF-8.") from None
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def is_markdown(path: Path) -> bool:
    """Tell whether a file's name says that it is Markdown."""
    return path.suffix.lower() == ".md"


def read_notebook(path: Path) -> Notebook:
    """Read a notebook from JSON, or from jupytext's Markdown if the name ends in .md. Raises BadInput."""
    content = read_text(path, LIMITS.notebook_bytes) if is_markdown(path) else read_bytes(path)
    try:
        return parse_markdown(content) if isinstance(content, str) else parse_notebook(parse_json(content))
    except BadInput as error:
        raise BadInput(f"{path} is not a usable notebook: {str(error).removesuffix('.')}.") from None


@lru_cache(maxsize=LIMITS.cells)
def to_python(body: str) -> str:
    """Translate IPython's syntax into plain Python.

    Most cells are plain already, and for those IPython is not imported, since that is slow.
    """
    if not re.search(r"[!%?]|^\s*(>>>|\.\.\.|In \[|[,;/])", body, re.MULTILINE) and not body.lstrip("\n")[:1].isspace():
        return body if body.endswith("\n") else body + "\n"
    from IPython.core.inputtransformer2 import TransformerManager

    return str(TransformerManager().transform_cell(body))


def write_atomically(path: Path, data: bytes, *, mode: int = 0o666, replace: bool = True) -> None:
    """Write a file so that readers see the old one or the new one, even after a crash.

    Raises OSError, which is FileExistsError if the file exists and `replace` is false.
    """
    path = path.resolve()
    temporary = path.with_name(f".{secrets.token_hex(6)}.nbgate-tmp")
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if replace:
            with contextlib.suppress(FileNotFoundError):
                temporary.chmod(path.stat().st_mode & 0o777)
            temporary.replace(path)
        else:
            os.link(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn an OSError in the block into BadInput. Use it to write a file that a person has named."""
    try:
        yield
    except OSError as error:
        raise BadInput(f"Cannot write {path}: {error.strerror}.") from None


def library() -> Path:
    """Return the folder of the runbooks that ship with nbgate.

    It is at the root of a checkout, and beside this package in a wheel.
    """
    package = Path(__file__).parent
    if package.parent.name == "kernel_ext":
        return package.parents[1] / "runbooks"
    return package.parent / "nbgate_runbooks"
