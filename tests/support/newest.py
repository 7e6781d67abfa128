"""The start of a test runbook under the newest contract, with every rule in force."""

from nbgate.core.runbook.versions import NEWEST
from support import books

HEAD = books.head(version=NEWEST)
CONTRACT = next(cell for cell in HEAD if cell.startswith("%%runbook"))
