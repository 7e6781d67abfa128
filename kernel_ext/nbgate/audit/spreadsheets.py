"""The register as CSV and as xlsx. No value ever becomes a formula."""

import csv
import io
from collections.abc import Iterable, Iterator
from dataclasses import fields
from datetime import UTC, datetime

from nbgate.audit.register import Register
from nbgate.audit.rows import Row
from nbgate_widgets.card import visible

COLUMNS = [field.name for field in fields(Row)]
_Value = str | int | datetime | None
_MAX_COLUMN_WIDTH = 48


def _text(value: object) -> str:
    if isinstance(value, tuple):
        return "; ".join(map(_text, value))
    if isinstance(value, datetime):
        return value.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    return "" if value is None else visible(str(value))


def _looks_like_formula(text: str) -> bool:
    return text.startswith("\t") or text.lstrip().startswith(("=", "+", "-", "@"))


def _values(row: Row) -> Iterator[_Value]:
    for value in (getattr(row, name) for name in COLUMNS):
        yield value if isinstance(value, int | datetime) else _text(value)


def to_csv(register: Register) -> bytes:
    """Return the register as CSV. It starts with a byte-order mark, without which Excel misreads UTF-8."""
    out = io.StringIO()
    # Quoting every value keeps one whole where a spreadsheet would also split at `;` or a tab.
    writer = csv.writer(out, quoting=csv.QUOTE_ALL)
    writer.writerow(COLUMNS)
    for row in register.rows:
        writer.writerow(f"'{text}" if _looks_like_formula(text) else text for text in map(_text, _values(row)))
    return out.getvalue().encode("utf-8-sig")


def _about_rows(register: Register) -> Iterator[tuple[str, ...]]:
    yield from register.facts
    yield "Times", "UTC"
    if checked := register.completeness:
        yield "Completeness", checked.summary
        yield from ((gap.kind.capitalize(), f"{gap.run}: {gap.text}") for gap in checked.gaps)
        yield from (("Note", note) for note in checked.notes)


def to_xlsx(register: Register) -> bytes:
    """Return the register as a workbook, with one sheet of runs and one that says how it was made."""
    from openpyxl import Workbook
    from openpyxl.styles import Font
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.worksheet import Worksheet

    def add_sheet(title: str, rows: Iterable[Iterable[_Value]]) -> Worksheet:
        sheet: Worksheet = book.create_sheet(title)
        for number, values in enumerate(rows, 1):
            for column, value in enumerate(values, 1):
                if not value:
                    continue
                cell = sheet.cell(number, column)
                if isinstance(value, datetime):
                    cell.value = value.astimezone(UTC).replace(tzinfo=None, microsecond=0)
                    cell.number_format = "yyyy-mm-dd hh:mm:ss"
                else:
                    cell.value = value
                if isinstance(value, str):
                    cell.data_type = "s"
                    # It then stays text even after someone edits the cell.
                    cell.quotePrefix = _looks_like_formula(value)
                size = sheet.column_dimensions[get_column_letter(column)]
                size.width = min(max(size.width, len(_text(value)) + 3), _MAX_COLUMN_WIDTH)
        return sheet

    book = Workbook()
    book.remove(book.worksheets[0])
    runs = add_sheet("Register", [COLUMNS, *map(_values, register.rows)])
    runs.freeze_panes, runs.auto_filter.ref = "B2", runs.dimensions
    for cell in runs[1]:
        cell.font = Font(bold=True)
    add_sheet("About", (map(_text, line) for line in _about_rows(register)))
    out = io.BytesIO()
    book.save(out)
    return out.getvalue()
