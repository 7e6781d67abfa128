"""nbgate's diagnostic log. It is off unless asked for, and every line passes through the masker.

Modules log to `logging.getLogger(__name__)`. Nothing reaches the root logger, so a runbook's own
`logging.basicConfig` never puts nbgate's lines into a cell's output, which is evidence.
"""

import contextlib
import logging
import os
import sys
import time
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from nbgate.core.errors import BadInput
from nbgate.core.values.masking import Masker
from nbgate_widgets.card import visible

LOG_VARIABLE = "NBGATE_LOG"
STANDARD_ERROR = "stderr"
_OFF = ("", "0", "off", "false")
_ON = (STANDARD_ERROR, "1", "on", "true", "debug", "info")

_logger = logging.getLogger("nbgate")
_logger.propagate = False
_logger.setLevel(logging.CRITICAL + 1)
_maskers: weakref.WeakSet[Masker] = weakref.WeakSet()


def mask_with(masker: Masker) -> None:
    """Keep out of the log whatever secrets this masker knows, now or later."""
    _maskers.add(masker)


class _MaskingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        text = record.getMessage()
        for masker in sorted(_maskers, key=lambda one: not one.declared):  # The contract's names come first.
            text = masker.mask(text)
        moment = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(record.created))
        line = visible(text).replace("\n", "\\n")  # One line a record, so that no text can pass for another.
        return f"{moment}.{int(record.msecs):03}Z {record.process} {record.name}: {line}"


class _Handler(logging.StreamHandler[TextIO]):
    destination = STANDARD_ERROR

    def handleError(self, record: logging.LogRecord) -> None:
        """Drop the line. The stock handler would print its arguments, unmasked, into a cell's output."""


def from_environment() -> str:
    """Return where NBGATE_LOG sends the log: "" for nowhere, STANDARD_ERROR, or a file's absolute path."""
    value = os.environ.get(LOG_VARIABLE, "").strip()
    if value.lower() in _OFF:
        return ""
    return STANDARD_ERROR if value.lower() in _ON else str(Path(value).expanduser().absolute())


def destination() -> str:
    """Return where the log goes now, in the form that `start` takes."""
    return next((one.destination for one in _logger.handlers if isinstance(one, _Handler)), "")


def start(to: str, standard_error: TextIO | None = None) -> contextlib.ExitStack:
    """Send the log to a destination, until the returned stack is closed. Raises BadInput."""
    stack = contextlib.ExitStack()
    if to and not destination():
        stack.enter_context(_logging_to(to, standard_error or sys.stderr))
    return stack


@contextlib.contextmanager
def _logging_to(to: str, standard_error: TextIO) -> Iterator[None]:
    with contextlib.nullcontext(standard_error) if to == STANDARD_ERROR else _open(to) as stream:
        handler, level = _Handler(stream), _logger.level
        handler.destination = to
        handler.setFormatter(_MaskingFormatter())
        _logger.addHandler(handler)
        _logger.setLevel(logging.DEBUG)
        try:
            yield
        finally:
            _logger.removeHandler(handler)
            _logger.setLevel(level)


def _open(path: str) -> TextIO:
    try:
        return open(
            path, "a", encoding="utf-8", errors="backslashreplace", opener=lambda name, how: os.open(name, how, 0o600)
        )
    except OSError as error:
        raise BadInput(f"{LOG_VARIABLE} names {path}, which cannot be written: {error.strerror}.") from None
