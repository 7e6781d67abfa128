"""Names and contracts for runbooks that nbgate writes."""

import re
import sys
import unicodedata
from collections.abc import Collection

import yaml

from nbgate.core.runbook.notebook import Cell
from nbgate.core.runbook.versions import NEWEST

LOAD = "%load_ext nbgate"


def slug(text: str, length: int = 60) -> str:
    """Return the text's words in lower case and joined by dashes, or "" if it has none."""
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFC", text).lower())
    name = "-".join(words)
    if len(name) <= length:
        return name
    whole_words = name[: length + 1].rpartition("-")[0]
    return whole_words or name[:length]


def unique(name: str, taken: Collection[str]) -> str:
    """Return the name, with a number added if it is taken."""
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}-{number}"
    return candidate


def headings(cell: Cell) -> list[str]:
    """Return a Markdown cell's headings, as plain text."""
    if cell.type != "markdown":
        return []
    prose = re.sub(r"(?ms)^ *(```|~~~).*?(^ *\1|\Z)", "", cell.source)
    found = re.findall(r"(?m)^ {0,3}#{1,6}(?!#)(.+)$|^(\S.*)\n(?:={3,}|-{3,}) *$|<h[1-6][^>]*>(.+?)</h", prose)
    texts = (re.sub(r"<[^>]*>|\]\([^)]*\)|[\[\]*`]|\s#+\s*$", "", "".join(groups)) for groups in found)
    return [" ".join(text.split()) for text in texts if text.strip()]


def contract(stem: str, title: str, outcome: str, risk: str) -> Cell:
    """Build the `%%runbook` cell, with an id made from a file's name."""
    keys = {"version": NEWEST, "id": slug(stem) or "runbook", "title": title, "outcome": outcome, "risk": risk}
    return Cell(
        "code", "%%runbook\n" + yaml.safe_dump(keys, sort_keys=False, allow_unicode=True, width=sys.maxsize).strip()
    )


def id_line(stem: str) -> str:
    """Return the contract's `id:` line, made from a file's name."""
    return yaml.safe_dump({"id": slug(stem) or "runbook"}, allow_unicode=True).strip()


def title_from(stem: str) -> str:
    """Make a title from a file's name: "restart-api" gives "Restart api"."""
    title = " ".join(re.split(r"[\s_-]+", stem)).strip() or "Runbook"
    return title[0].upper() + title[1:]
