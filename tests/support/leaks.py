"""A search for secrets in all that runs have left behind."""

import base64
import io
import json
import re
import zipfile
from urllib.parse import quote, quote_plus

from nbgate.core.canonical import digest
from nbgate.core.values import trees

# What a reader sees through: a colour code, also as JSON or a card spells it, and bold type in HTML.
_MARKUP = re.compile(rb"(?:\x1b|\\+u001b|(?:<|&lt;)U\+001B(?:>|&gt;))\[[\d;]*[mK]|</?b>")


def needles(secret):
    """The secret in the spellings that a reader could undo, and the digests from which a weak one could be guessed."""
    data = secret.encode()
    encoded = [base64.b64encode(b"\0" * offset + data).decode()[4:-4] for offset in range(3)]
    spelt = [secret, json.dumps(secret)[1:-1], quote(secret), quote_plus(secret), data.hex()]
    return [one.encode() for one in (*spelt, *encoded, digest(secret), trees.tree_digest(secret)) if len(one) >= 6]


class Traces:
    """Everything that was printed, and each version of each file and of the ledger's rows that `look` has seen."""

    def __init__(self, world, sources):
        """`sources` is the one folder in which secrets belong."""
        self._world, self._sources, self.seen = world, sources, set()

    def add(self, place, data):
        data = data if isinstance(data, bytes) else data.encode()
        self.seen |= {(place, data), (place, _MARKUP.sub(b"", data))}

    def look(self):
        for path in self._world.root.rglob("*"):
            if path.is_file() and not path.is_relative_to(self._sources):
                self._add_file(str(path.relative_to(self._world.root)), path.read_bytes())
        ledger = self._world.home.ledger
        for (table,) in ledger._sql("SELECT name FROM sqlite_master WHERE type = 'table'"):
            for row in ledger._sql(f"SELECT * FROM {table}"):
                self.add(f"table {table}", b"\n".join(v if isinstance(v, bytes) else str(v).encode() for v in row))

    def _add_file(self, place, data):
        self.add(place, data)
        if place.endswith(".xlsx"):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                self.add(place, b"".join(map(archive.read, archive.namelist())))

    @property
    def places(self):
        return {place for place, _ in self.seen}

    def sightings(self, secret):
        """Each text around the secret, with one place that has it."""
        found = {}
        for place, data in sorted(self.seen, key=lambda one: len(one[1])):
            for needle in (needle for needle in needles(secret) if needle in data):
                at = data.index(needle)
                found.setdefault(data[max(at - 60, 0) : at + len(needle) + 20], place)
        return [f"{place}: {text}" for text, place in found.items()]

    def holding(self, secret):
        wanted = needles(secret)
        return sorted({place for place, data in self.seen if any(needle in data for needle in wanted)})
