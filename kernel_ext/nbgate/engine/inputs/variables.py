"""One variable as a reading: its value if it is plain data, and otherwise the data inside it."""

import inspect
import json
from collections.abc import Iterator, Mapping
from types import ModuleType

from msgspec.structs import replace

from nbgate.core.canonical import digest
from nbgate.core.model.records import PRIVATE, Kind, Reading
from nbgate.core.runbook.versions import Strict
from nbgate.core.values import trees, withholding
from nbgate.core.values.stretching import stretched
from nbgate.core.values.text import clip, show
from nbgate.engine.inputs import carriers, connections, reachable
from nbgate.engine.inputs.private import PrivateValues
from nbgate.engine.ports import Executor
from nbgate.runs.home import Home
from nbgate.runs.vault import is_encrypted

SCRATCH = "<scratch>"
BY_TYPE = "only its type is bound"  # Ends a reading's text. Stored requests have it, so it must stay as it is.
# These hold no data that decides what a step does. The environment is bound variable by variable.
_NO_DATA = (
    "logging.",
    "_thread.",
    "threading.",
    "tempfile.",
    "os._Environ",
    "typing.",
    "concurrent.futures.thread",
    "functools.",
)


class Variables:
    """Reads the variables of one namespace."""

    def __init__(self, executor: Executor, home: Home) -> None:
        self._executor, self._home, self._guard = executor, home, executor.guard
        self.private = PrivateValues(home, executor.namespace)

    def mask_text(self, text: str) -> str:
        """Put names in the place of secrets and the scratch folder, whose values may differ from kernel to kernel.

        This is for digests, so it leaves the secrets that another job may not know.
        """
        return self._home.masker.bound_by_name.mask(self._without_scratch(text))

    def mask_name(self, name: str) -> str:
        """Do the same for a path or a label, which a password that is a common word leaves as it is."""
        return self._home.masker.bound_by_name.mask_name(self._without_scratch(name))

    def mask_tree(self, tree: trees.Tree) -> trees.Tree:
        """Do the same as `mask_text`, in a value's tree."""
        return self._home.masker.bound_by_name.mask_data(self._without_scratch(tree))

    def _without_scratch(self, tree: trees.Tree) -> trees.Tree:
        if not self._guard.scratch:
            return tree
        text, spelt = json.dumps(tree), json.dumps(str(self._guard.scratch))[1:-1]
        return json.loads(text.replace(spelt, SCRATCH)) if spelt in text else tree

    def read(self, name: str) -> Reading:
        """Read one variable, and store its value if it is plain data."""
        if name not in self._executor.namespace:
            return Reading(Kind.VARIABLE, name, "undefined", "it is not defined", unreadable=True)
        value = self._executor.namespace[name]
        try:
            reading = self._plain(name, trees.encode(value))
        except trees.NotPlainData:
            return self._other(name, value)
        if isinstance(value, list | dict | tuple | str | int) and type(value).__module__ not in ("builtins", "pandas"):
            return replace(reading, subclass=type(value).__name__)
        return reading

    def _plain(self, name: str, exact: trees.Tree) -> Reading:
        """Return the reading of plain data. Raises NotPlainData if it is too large."""
        tree = self._without_scratch(exact)
        if self.private.is_private(name, tree):
            blob = self._home.vault.put_tree(exact, encrypt=True)
            return Reading(Kind.VARIABLE, name, self._private_digest(name, tree), self._shown(name, tree), blob)
        vault, masker = self._home.vault, self._home.masker
        blob, bound, shown = vault.put_tree(exact), tree, tree
        if holds_a_secret := is_encrypted(blob):
            bound, shown = masker.bound_by_name.mask_data(tree), masker.mask_data(tree)
        found = trees.tree_digest(bound)
        reading = Reading(
            Kind.VARIABLE, name, vault.unguessable(found, bound) if holds_a_secret else found, show(shown), blob
        )
        self.private.public.add_readings([reading])
        return reading

    def of_text(self, name: str, text: str) -> Reading:
        """Return the reading of something that is bound as this text, which has been through `mask_text`."""
        found = self._home.vault.unguessable(digest(text), text)
        return Reading(Kind.VARIABLE, name, found, clip(self._home.masker.mask(text)))

    def _private_digest(self, name: str, tree: trees.Tree) -> str:
        """Return a keyed digest of what a step has made. Set-up runs in every job, so its digests need no key."""
        if self.private.was_assigned(name):
            return PRIVATE + self._home.vault.keyed_digest(trees.comparable(tree))
        return PRIVATE + stretched(trees.tree_digest(tree))

    def _shown(self, name: str, tree: trees.Tree) -> str:
        return show(self._home.masker.mask_data(self.private.shown(name, tree)))

    def note_restored(self, stored: Reading, tree: trees.Tree) -> None:
        """Note that a variable has been given a value from the ledger."""
        self.private.note_restored(stored.name, self._without_scratch(tree), private=stored.is_private)

    def _other(self, name: str, value: object) -> Reading:
        kind, source = type(value), reachable.source_of(self._executor, value)
        if isinstance(value, ModuleType):
            return Reading(Kind.VARIABLE, name, digest(value.__name__), "")
        if isinstance(value, type) or inspect.isroutine(value):
            named = f"{getattr(value, '__module__', '')}.{getattr(value, '__qualname__', '')}"
            bound, text = self.mask_text(named + source), self.mask_text(source)
            return Reading(Kind.VARIABLE, name, digest(self._guard.without_temporary(bound)), clip(text), code=True)
        if address := connections.address_of(value):
            return self._of_address(name, address)
        if spelt := carriers.spelling_of(value):
            return self.of_text(name, self.mask_text(spelt))
        found = carriers.contents_of(value)
        if found.tree == f"<{kind.__name__}>":
            named = f"{kind.__module__}.{kind.__name__}"
            text = f"a {named}" if found.has_depths else f"a {named}; not plain data, so {BY_TYPE}"
            return Reading(Kind.VARIABLE, name, digest(self.mask_text(named + source)), text)
        bound, text = self._bound_and_shown(name, found.tree, kind.__name__ + source)
        return Reading(Kind.VARIABLE, name, bound, f"{kind.__name__} {text}")

    def _of_address(self, name: str, address: str) -> Reading:
        masker = self._home.masker
        settled = self._guard.without_temporary(self._without_scratch(address))
        bound, shown = (
            masker.bound_by_name.mask_address(settled, places=False),
            masker.mask_address(address, places=True),
        )
        masker.keep([shown])
        return Reading(Kind.VARIABLE, name, self._home.vault.unguessable(digest(bound), bound), clip(shown))

    def _bound_and_shown(
        self, name: str, found: trees.Tree, prefix: str = "", *, deep: bool = False
    ) -> tuple[str, str]:
        """Return the digest and the text of the data inside an object.

        A local client may well fetch a token in each kernel. So in the `deep`, what is named as a secret is not bound.
        """
        private, masker = self.private, self._home.masker
        tree = self._without_scratch(json.loads(self._guard.without_temporary(json.dumps(found))))
        if deep and not private.was_assigned(name):
            tree = private.shown(name, tree)
        is_private = private.is_private(name, tree, in_object=True)
        shown = masker.mask_data(private.shown(name, tree, in_object=True) if is_private else tree)
        text, bound = show(withholding.withheld(shown, _without_tokens)), masker.bound_by_name.mask_data(tree)
        if is_private:
            return self._private_digest(name, [prefix, bound]), text
        return self._home.vault.unguessable(digest(self.mask_text(prefix) + trees.comparable(bound)), bound), text

    def contents(self, values: Mapping[str, object]) -> Iterator[Reading]:
        """Read the data inside local objects and closures, and in values such as `settings.HOST`."""
        strict = self._guard.enforces(Strict.OBJECTS)
        for name, value in values.items():
            if "." in name or (not _is_plain(value) and self._look_into(value, deep=False).has_depths):
                bound, text = self._bound_and_shown(name, self._look_into(value, deep=True).tree, deep=True)
                yield Reading(Kind.CONTENTS, name, bound, text, volatile=not strict, advisory=not strict)

    def _look_into(self, value: object, *, deep: bool) -> carriers.Contents:
        return carriers.contents_of(value, deep=deep, source=reachable.source_of(self._executor, value))

    def may_change(self, value: object) -> bool:
        """Tell whether code that is given this value may change what is bound of it, with no assignment to show."""
        return not _is_plain(value) and self._look_into(value, deep=True).may_change

    def unbound(self, values: Mapping[str, object]) -> Iterator[str]:
        """Yield a warning for each value of which some part is bound only by its type."""
        for name, value in ((name, value) for name, value in values.items() if not _is_plain(value)):
            kinds = [kind for kind in self._look_into(value, deep=True).unbound if not kind.startswith(_NO_DATA)]
            if kinds:
                yield (
                    f"The grant does not bind what is inside {name} ({', '.join(kinds[:5])}). "
                    "If that decides what the step does, put it in a plain variable or a snapshot."
                )


def _without_tokens(key: str, text: str) -> str:
    return text if withholding.names_an_id(key) else withholding.without_random_words(text)


def _is_plain(value: object) -> bool:
    """Tell whether a value is plain data or a module, and so has nothing more to look into."""
    try:
        trees.encode(value)
    except trees.NotPlainData:
        return isinstance(value, ModuleType)
    return True
