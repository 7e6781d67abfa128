"""What belongs to one database session and ends with it: temporary tables and views, and prepared statements."""

from dataclasses import dataclass

from nbgate.core.tiers.sql_tokens import Dialect, Statement

# What precedes a name in `Session.known`. A temporary table's name stands alone.
VIEW = "view "  # Kept apart from tables, since a write through a temporary view reaches the real table.
PREPARED = "prepared "  # A prepared statement that only reads.
UNTIL_COMMIT = "until commit "  # A temporary table with ON COMMIT DROP.

_MODIFIERS = ("low_priority", "high_priority", "delayed", "quick", "ignore", "only", "into", "from", "table")
_MODIFIERS_OF_SQLITE = ("or", "replace", "rollback", "abort", "fail")
_IF_EXISTS = ("if", "not", "exists")
TEMPORARY_WORDS = ("temp", "temporary")


@dataclass
class Session:
    """The state of one connection, as far as its statements show it."""

    dialect: Dialect
    known: set[str]
    in_memory: bool = False  # Whether the whole database ends with the session.

    def name_at(self, words: Statement, index: int) -> tuple[str, str, int]:
        """Return the schema and the name that start at this place, as the server compares them, and their end."""
        parts = [self._folded(words, index)]
        while words.at(index + 1) == ".":
            index += 2
            parts.append(self._folded(words, index))
        return ".".join(parts[:-1]), parts[-1], index + 1

    def _folded(self, words: Statement, index: int) -> str:
        word = words.at(index)
        exact = self.dialect is Dialect.MYSQL or (word.startswith('"') and self.dialect is not Dialect.SQLITE)
        return (words.spelled[index] if word and exact else word).removeprefix('"')

    def _is_temporary_schema(self, schema: str) -> bool:
        if schema == "temp":  # Elsewhere, this is a schema like any other.
            return self.dialect is Dialect.SQLITE
        return schema == "pg_temp" and self.dialect in (Dialect.POSTGRESQL, Dialect.ANY)

    def is_temporary(self, words: Statement, index: int, kind: str = "") -> bool:
        """Return whether the name at this place is a temporary table, or with `kind` a temporary view."""
        schema, name, _ = self.name_at(words, index)
        if self._is_temporary_schema(schema):
            return bool(kind) or VIEW + name not in self.known
        unqualified = not schema or (schema == "temp" and self.dialect is Dialect.ANY)
        return unqualified and kind + name in self.known

    def writes_temporary(self, words: Statement, verb: int) -> bool:
        """Return whether the INSERT, UPDATE, DELETE, MERGE or REPLACE at this place has one, temporary, target."""
        index = words.after(verb + 1, *_MODIFIERS, *_MODIFIERS_OF_SQLITE)
        end = self.name_at(words, index)[2]
        if words[verb] == "update":  # MySQL's can name several tables before SET.
            return "set" in words[end : words.after(end, "as") + 2] and self.is_temporary(words, index)
        return words.at(end) != "," and self.is_temporary(words, index)

    def creates_temporary(self, words: Statement, index: int) -> bool:
        """Return whether what follows CREATE or SELECT INTO, from this place on, is temporary. If so, note it."""
        start = words.after(index, "or", "replace", "global", "local")
        index = words.after(start, *TEMPORARY_WORDS, "recursive")
        if words[0] == "create" and words.at(index) not in ("table", "view"):
            return False
        kind = VIEW if words.at(index) == "view" else ""
        schema, name, _ = self.name_at(words, words.after(index, "table", "view", *_IF_EXISTS))
        declared = words.at(start) in TEMPORARY_WORDS and words.at(start + 1) not in (".", "from")
        if self.dialect is Dialect.ANY and words.at(start - 1) == "global":
            return False  # Oracle's stays in the schema.
        if not declared and not self._is_temporary_schema(schema):
            return False
        if self.dialect is not Dialect.MYSQL or not schema:
            self.known.add(kind + name)
        if words.has_pair("commit", "drop"):
            self.known.add(UNTIL_COMMIT + name)
        return True

    def only_touches_temporary(self, words: Statement) -> bool:
        """Return whether a statement that defines, empties or loads tables concerns temporary ones alone."""
        verb = words[0]
        if verb == "create" and words.at(words.after(1, "unique")) == "index" and "on" in words:
            return self.is_temporary(words, words.after(words.index("on") + 1, "only"))
        if verb == "create":
            return self.creates_temporary(words, 1)
        if verb == "drop":
            return self._drops_temporary(words)
        if verb in ("truncate", "analyze", "analyse"):
            return all(self.is_temporary(words, index) for index in self._listed(words, 1))
        if words[:2] == ["alter", "table"] and {"rename", "inherit", "exchange", "attach"}.isdisjoint(words):
            return self.is_temporary(words, words.after(2, "only", *_IF_EXISTS))
        if words[:2] == ["load", "data"] and "table" in words:
            return self.is_temporary(words, words.index("table") + 1)
        return False

    def _listed(self, words: Statement, index: int) -> list[int]:
        """Return where each name of a list of tables starts."""
        starts = [index, *(place + 1 for place in range(index, len(words)) if words[place] == ",")]
        return [words.after(start, "table", "only", *_IF_EXISTS) for start in starts]

    def _drops_temporary(self, words: Statement) -> bool:
        index = words.after(1, "temporary")
        if words.at(index) not in ("table", "view"):
            return False
        kind, places = VIEW if words[index] == "view" else "", self._listed(words, index + 1)
        temporary = index > 1 or all(self.is_temporary(words, place, kind) for place in places)
        self.known.difference_update(kind + self.name_at(words, place)[1] for place in places)
        return temporary

    def follow(self, words: Statement) -> None:
        """Forget the temporary tables that this statement may end or hide. Their names then mean real tables."""
        verb = words[0]
        if verb in ("commit", "end"):
            marks = {name for name in self.known if name.startswith(UNTIL_COMMIT)}
            self.known -= marks | {mark.removeprefix(UNTIL_COMMIT) for mark in marks}
        elif (
            verb == "use"
            or (verb in ("rollback", "abort") and self.dialect is not Dialect.MYSQL)
            or (verb == "discard" and words.at(1) in ("all", *TEMPORARY_WORDS))
            or (verb == "set" and "pg_temp" in words)
            or (verb in ("alter", "rename") and "rename" in words)
        ):
            self.known -= {name for name in self.known if not name.startswith((PREPARED, VIEW))}
        elif verb == "attach" and "':memory:" not in words:
            self.in_memory = False
