"""Reading the files that people give us, and writing files whole or not at all."""

import contextlib
import os
import secrets
from pathlib import Path

from nbgate.core.errors import BadInput
from nbgate.core.limits import LIMITS, MB
from nbgate.core.notebook import Notebook, parse_json, parse_notebook


def read_bytes(path: Path, limit: int = LIMITS.notebook_bytes) -> bytes:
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


def read_text(path: Path) -> str:
    """UTF-8, or what a byte-order mark says, with line ends made LF."""
    data = read_bytes(path, LIMITS.yaml_bytes)
    try:
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{path} is not UTF-8 text (line {line}). Save it as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_notebook(path: Path) -> Notebook:
    data = read_bytes(path)
    try:
        return parse_notebook(parse_json(data))
    except BadInput as error:
        raise BadInput(f"{path} is not a usable notebook: {error}.") from None


def to_python(body: str) -> str:
    """IPython's syntax as plain Python."""
    from IPython.core.inputtransformer2 import TransformerManager

    return str(TransformerManager().transform_cell(body))


def write_atomically(path: Path, data: bytes, *, mode: int = 0o666, replace: bool = True) -> None:
    """Readers see the old file or the new one, even after a crash. Raises OSError."""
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


def library() -> Path:
    """The runbooks that ship with nbgate: in a checkout at its root, in a wheel beside this package."""
    package = Path(__file__).parent
    return (
        package.parent / "nbgate_runbooks" if package.parent.name != "kernel_ext" else package.parents[1] / "runbooks"
    )
