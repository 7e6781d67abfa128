"""The masker: all secrets that a process knows, taken out of whatever it shows or stores.

What it knows differs from job to job, and grows during a run. So no digest may depend on it. Digests are made with
`declared` or `bound_by_name`, which every job of a change knows alike.
"""

import bisect
import html
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import msgspec

from nbgate.core.values import trees, withholding
from nbgate.core.values.diff import as_text
from nbgate.core.values.secret_output import secrets_in_output
from nbgate.core.values.secret_parts import (
    Part,
    is_common,
    names_a_place,
    names_a_secret,
    secrets_in,
    secrets_of_environment,
)
from nbgate.core.values.secret_set import AsRead, Secret, SecretSet, Span, Sureness

# The fields of events that hold free text. The others are names and digests, which must stay whole.
_TEXT_FIELDS = frozenset(
    ("text", "detail", "output", "command", "message", "diff", "violations", "left", "notes", "warnings", "reason")
) | {"outcome", "evidence"}
_NAME_FIELDS = frozenset(("source", "title", "caveat"))  # Text by which something is recognised later.
# These come from the runbook or from a person, and are compared or signed as they are.
_VERBATIM = frozenset(("Brief", "Obligation", "Candidate", "Decided"))
WIDGET_MIME = "application/vnd.jupyter.widget-view+json"
_NOT_TEXT = ("image/png", "image/jpeg", "image/gif", "application/pdf", WIDGET_MIME)
_ID = r"\b(?:R-[0-9a-f]{16}|P-[0-9a-f]{32}|O-[0-9a-f]{64})\b"
# Where a common word is no password: in a marker or a command of nbgate's, as a dict's key, and in a diff's path.
_NO_VALUE = re.compile(
    r"<secret(?: [\w.-]+)?(?: [0-9a-f]{16})?>|\bnbgate [a-z]+"
    r"""|(?:\{|, |^ +)(['"])[\w.-]+\1:"""
    r"|^[-+~] (?:(?:variable|file|parameter):)?\w+(?:[.\[][\w.\[\]-]+)?:(?= |$)",
    re.MULTILINE,
)

_TAG = re.compile(r"<[^<>]*>")
_COMES_WITH_A_LOGIN = re.compile(r"(?i)(user(name)?|login|accessor|(lease|request|key|client)_?id)$")

Record = TypeVar("Record")


class Masker(SecretSet):
    """The secrets known so far, and the means to replace them in text, data, outputs and records."""

    def __init__(self) -> None:
        super().__init__()
        self.declared = SecretSet()  # The contract's.
        self.bound_by_name = SecretSet()  # Those that a grant binds by name in a variable or a preview.
        # Whoever runs a cell sets this, to teach the masker what that cell has made. Output waits for it.
        self.catch_up: Callable[[], None] = lambda: None
        self._kept: set[str] = set()
        self._environment: dict[str, str] = {}  # As it was last read.
        self._given: list[Part] | None = None  # The secrets of the environment as it was first read.
        self._learnt: set[tuple[str, str]] = set()  # The name and the digest of each snapshot.

    def declare(self, name: str, secret: str) -> None:
        """Learn a secret of the contract, and its parts."""
        if secret not in self.declared.secrets:
            for known in (self, self.declared, self.bound_by_name):
                known.add(name, secret)
                if secret in known.secrets:
                    known.secrets[secret] = Secret(name, known.secrets[secret].sureness)
        for part_name, part in self.learn(name, secret):
            # Another field may say where a step goes, so it is bound by value.
            if _may_be_bound_by_name(part) and (not _is_a_guess(part_name) or _COMES_WITH_A_LOGIN.search(part_name)):
                self.bound_by_name.add(part_name, part, guessed=_is_a_guess(part_name))

    def learn(self, name: str, secret: str) -> list[Part]:
        """Learn a secret and its parts, such as the fields of JSON or the password in a URL. Returns those."""
        self.add(name, secret)
        parts = list(secrets_in(name, secret))
        self._add_parts(parts)
        return parts

    def learn_snapshot(self, name: str, tree: trees.Tree) -> None:
        """Learn the secrets in the value of a `--secret` snapshot. A text of one line is one, however plain."""
        if (seen := (name, trees.tree_digest(tree))) not in self._learnt:
            self._learnt.add(seen)
            text = as_text(tree)
            if text and len(text.strip().splitlines()) == 1:
                self.add(name, text.strip())
            self._add_parts(secrets_in(name, tree))

    def learn_evident(self, name: str, tree: trees.Tree) -> None:
        """Learn what is plainly a password or a token in a value that nobody has marked as secret."""
        for label, secret in withholding.evident_secrets(name, tree):
            self.add_in_bulk(label or "password", secret, guessed=False)

    def learn_printed(self, text: str) -> None:
        """Do the same for output, which must be without its terminal sequences."""
        for label, secret in secrets_in_output(text):
            self.add_in_bulk(label, secret, guessed=False)

    def _add_parts(self, parts: Iterable[Part]) -> None:
        for name, part in parts:
            self.add_in_bulk(name, part, guessed=_is_a_guess(name))

    def learn_environment(self, variables: Mapping[str, str]) -> None:
        """Learn the secrets among these environment variables."""
        new = {name: value for name, value in variables.items() if self._environment.get(name) != value}
        self._environment |= new
        parts = list(secrets_of_environment(new))
        for name, part in parts:
            self.add(name, part, guessed="." in name and _is_a_guess(name))
        if self._given is None:
            self._given = parts

    def bind_by_name(self, code: str) -> None:
        """Let the secrets in the environment variables that this code names differ between jobs, as a CI token does."""
        words = set(re.findall(r"\w+", code))
        for name, part in self._given or ():
            if name in words and _may_be_bound_by_name(part):
                self.bound_by_name.add(name, part)

    def keep(self, names: Iterable[str]) -> None:
        """Leave these public names whole in any text, also where a secret is a part of one."""
        self._kept.update(names)

    def _not_exempt(self, text: str, matches: list[Span]) -> list[Span]:
        """Leave out each match that is part of an id or a kept name, or is a common word where no value stands."""
        if not matches:
            return matches
        found = {text[one.start : one.end] for one in matches}
        names = [name for name in self._kept if name in text and any(one in name for one in found)]
        kept = "|".join([_ID, *(rf"(?<!\w){re.escape(one)}(?!\w)" for one in sorted(names, key=len, reverse=True))])
        matches = _outside(re.compile(kept), text, matches)
        common = [one for one in matches if self.secrets[one.secret].sureness is Sureness.COMMON]
        return [*set(matches).difference(common), *_outside(_NO_VALUE, text, common)]

    def mask_json(self, data: Any, as_read: AsRead = str) -> Any:
        """Return JSON from a frontend's message with its texts masked, as by `mask_shown`."""
        if isinstance(data, str):
            return self.mask_shown(data, as_read)
        if isinstance(data, list | tuple) and self:
            return [self.mask_json(item, as_read) for item in data]
        if isinstance(data, dict) and self:
            return {
                self.mask_name(key) if isinstance(key, str) else key: self.mask_json(value, as_read)
                for key, value in data.items()
            }
        return data

    def mask_output(self, content: dict[str, Any], as_read: AsRead = str) -> dict[str, Any]:
        """Return a Jupyter message's content with its texts masked.

        Its keys and images are left alone, since they are not text that a secret was put into.
        """
        masked: dict[str, Any] = {
            key: self.mask_json(content[key], as_read) for key in ("evalue", "traceback", "metadata") if key in content
        }
        if isinstance(data := content.get("data"), dict):
            masked["data"] = {mime: v if mime in _NOT_TEXT else self.mask_json(v, as_read) for mime, v in data.items()}
            if isinstance(page := data.get("text/html"), str) and (plain := self._if_tags_split_a_secret(page)):
                masked["data"]["text/html"] = f"<pre>{html.escape(plain)}</pre>"
        return content | masked

    def _if_tags_split_a_secret(self, page: str) -> str:
        """Return the masked text of HTML in which a highlighter has taken a secret apart, and "" for any other."""

        def text_of(page: str) -> str:
            return html.unescape(_TAG.sub("", page))

        def blank(_name: str, _value: str) -> str:
            return "\0"

        if not self or self.mask(text_of(page), blank) == text_of(self.mask(page, blank)):
            return ""
        return self.mask(text_of(page))

    def mask_record(self, record: Record, field: str = "") -> Record:
        """Return the record with its free text masked. `field` is the name under which a larger record holds it."""
        if not self:
            return record
        masked: Any = record
        if isinstance(record, msgspec.Struct) and not _is_verbatim(record):
            fields = {name: name for name in record.__struct_fields__}
            if _names_a_place(record):
                fields["text"] = "title"
            changes = {name: self.mask_record(getattr(record, name), kind) for name, kind in fields.items()}
            masked = msgspec.structs.replace(record, **changes)
        elif isinstance(record, tuple):
            masked = tuple(self.mask_record(item, field) for item in record)
        elif isinstance(record, str) and field in _TEXT_FIELDS:
            masked = self.mask(record)
        elif isinstance(record, str) and field in _NAME_FIELDS:
            masked = self.mask_name(record)
        return masked  # type: ignore[no-any-return]


def _may_be_bound_by_name(secret: str) -> bool:
    return not (is_common(secret) or names_a_place(secret))


def _is_a_guess(name: str) -> bool:
    return not names_a_secret(name.rpartition(".")[2])


def _names_a_place(record: msgspec.Struct) -> bool:
    """Tell whether it is a target's or a program's reading. The approver must see that the database is `postgres`."""
    return getattr(record, "kind", "") in ("target", "tool") and not getattr(record, "name", "").startswith("$")


def _is_verbatim(record: msgspec.Struct) -> bool:
    """Tell whether masking would break a signature or a comparison. A runbook's own cells are stored as they are."""
    kind = type(record).__name__
    return kind in _VERBATIM or bool(
        getattr(record, "signature", "") or (kind == "Listing" and getattr(record, "cell", 0))
    )


def _outside(pattern: re.Pattern[str], text: str, spans: list[Span]) -> list[Span]:
    """Return the spans, less each that is a part, and not the whole, of one of the pattern's matches."""
    stretches = [(0, 0), *(found.span() for found in pattern.finditer(text))] if spans else []

    def is_a_part(span: Span) -> bool:
        start, end = stretches[bisect.bisect(stretches, (span.start, len(text) + 1)) - 1]
        return span.end <= end and (start, end) != (span.start, span.end)

    return [span for span in spans if not is_a_part(span)]
