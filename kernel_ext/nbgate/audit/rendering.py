"""Rendering of the HTML templates in `templates/`.

A template escapes every value that it prints, and spells out control and invisible characters. Text from a
record therefore cannot become markup or hide other text.
"""

from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING

from markupsafe import Markup

from nbgate.core.values.text import count
from nbgate_widgets.card import DIFF_TONES, Tone, visible

if TYPE_CHECKING:
    from jinja2 import Environment


def render(template: str, **values: object) -> str:
    """Return the named template, filled with `values`."""
    return _environment().get_template(template).render(values)


@cache
def _environment() -> "Environment":
    # Imported late, so that commands which write no HTML do not pay for it.
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("nbgate.audit"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        class_name=_class_name, counted=count, diff_tone=_diff_tone, shorten=_shorten, utc=_utc, visible=visible
    )
    return environment


def _printable(value: object) -> str:
    """Return a value as text with its hidden characters spelled out. What a macro made is left as it is."""
    return value if isinstance(value, Markup) else visible(str(value))


def _class_name(value: object) -> str:
    return type(value).__name__


def _diff_tone(line: str) -> Tone:
    return DIFF_TONES.get(line[:1], Tone.PLAIN)


def _shorten(text: str, length: int) -> str:
    """Return `text` in at most `length` characters, of which the last is an ellipsis if any were cut."""
    return text if len(text) <= length else text[: length - 1] + "…"


def _utc(moment: datetime | None, pattern: str) -> str:
    return moment.astimezone(UTC).strftime(pattern) if moment else ""
