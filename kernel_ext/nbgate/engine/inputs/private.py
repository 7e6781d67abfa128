"""Variables whose values stay off the record: what a step has made, and what is named as a secret.

Nobody has declared these as secrets, so the rule is the other way round. A part of such a value is shown only if the
record has it already: in the runbook, a parameter, a snapshot, another variable, or what a step has printed.
"""

import contextlib
import functools
import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from types import ModuleType

from nbgate.core.code import python
from nbgate.core.model.records import Reading
from nbgate.core.runbook.plan import Plan
from nbgate.core.values import trees, withholding
from nbgate.core.values.secret_files import secrets_in_file
from nbgate.core.values.secret_parts import SHORTEST, names_a_secret
from nbgate.core.values.text import count
from nbgate.core.values.trees import Tree
from nbgate.core.values.withholding import is_a_name
from nbgate.engine.inputs import carriers
from nbgate.runs.home import Home
from nbgate.runs.vault import is_encrypted

_MARKER = re.compile(r"<secret [^>]*>|<scratch>")
# In an object, these hold what a server or a program has answered, or a key of some kind.
_RAW = re.compile(r"(?i)^(body|stdout)$|(^|[._])key$")
_MANY = 50
_MOST_SPELT_OUT = 200  # A loop may make thousands.
_SHORTEST_GENERATED = 12  # A shorter random text is more likely the end of a name.
_generated_in = functools.lru_cache(maxsize=1024)(withholding.generated_in)


class _Vocabulary:
    """The words that are on the record. Texts and stored values are taken apart only once a word is looked for."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._words: set[str] = set()
        self._texts: list[str] = []
        self._blobs: list[str] = []
        self._noted: set[str] = set()

    def add_text(self, text: str) -> None:
        self._texts.append(text)

    def add_readings(self, readings: Iterable[Reading]) -> None:
        for one in (one for one in readings if one.digest not in self._noted):
            self._noted.add(one.digest)
            self._texts.append(one.text)
            if one.blob and not is_encrypted(one.blob):
                self._blobs.append(one.blob)

    def has(self, word: str) -> bool:
        while word not in self._words and (self._texts or self._blobs):
            tree = self._texts.pop() if self._texts else self._home.vault.exact(self._blobs.pop())
            self._words.update(one for _, text in withholding.leaves(tree) for one in withholding.words_of(text))
        return word in self._words

    def has_all(self, text: str) -> bool:
        return all(map(self.has, withholding.words_of(text)))


class PrivateValues:
    """Decides which variables are private, and what may be shown of them."""

    def __init__(self, home: Home, namespace: Mapping[str, object]) -> None:
        self._home, self._namespace = home, namespace
        self.public = _Vocabulary(home)
        self._spelt_out = _Vocabulary(home)  # The part of it that is the same in every kernel.
        self._any_number = True
        self._assigned: set[str] = set()  # By a step, or from a private value.
        self._generated: set[str] = set()
        self._private: set[str] = set()
        self._learnt: set[str] = set()  # The texts that it has taught the masker.
        self._set_by_steps: set[str] = set()
        self.environment: set[str] = set()  # The environment variables that a step has set to what may be a secret.
        self._verdicts: dict[tuple[str, str], bool] = {}  # A value stays as it was first judged, so its digest does.

    def note_runbook(self, plan: Plan, parameters: Iterable[Reading]) -> None:
        for text in (*(cell.cell.source for cell in plan.cells), *(one.text for one in parameters)):
            self.public.add_text(text)
            self._spelt_out.add_text(text)
        self._any_number = not any(cell.header.secret for cell in plan.snapshots)

    def note_cell(self, code: python.Code, may_change: set[str], *, is_step: bool) -> None:
        """Note a cell that is about to run, and the variables that it may set or change."""
        private = self._private.intersection([*code.reads, *code.dollars])
        if is_step or any(not _is_code(self._namespace.get(name)) for name in private):
            self._assigned |= may_change
            self._set_by_steps |= code.sets
            self._private |= code.sets  # Until they are read, so that what is made from them is judged too.
            self._generated.update(name for tree in code.trees for name in _generated_in(tree))
        else:
            self._assigned -= code.sets - code.reads.keys()

    def note_environment(self, changed: Mapping[str, str]) -> None:
        """Note the environment variables that a step has set."""
        self.environment |= {name for name, value in changed.items() if self.looks_secret(value)}

    def looks_secret(self, text: str) -> bool:
        """Tell whether a text is new to the record, and is not made like a name."""
        return not (is_a_name(text) or self.public.has_all(text))

    def note_item(self, variable: str, among: str) -> None:
        if among in self._private:
            self._assigned.add(variable)

    def note_restored(self, name: str, tree: Tree, *, private: bool) -> None:
        """Take over the verdict of the kernel that stored a value."""
        self._assigned.add(name)
        self._verdicts[name, trees.tree_digest(tree)] = private
        if private:
            self._private.add(name)

    def learn(self, names: Iterable[str]) -> None:
        """Teach the masker those of a step's variables that are secrets by their names or by how they were made."""
        for name in self._assigned.intersection(names, self._namespace):
            with contextlib.suppress(trees.NotPlainData):
                self._learn(name, trees.encode(self._namespace[name]))

    def watcher(self, names: Iterable[str]) -> Callable[[], None]:
        """Return a function that does the same for what has changed since its last call.

        It is called before each write of a running cell, from any thread, so it mostly compares identities.
        """
        watched = {name: names_a_secret(name) or name in self._generated for name in self._assigned.intersection(names)}
        seen: dict[str, dict[int, object]] = {}

        def catch_up() -> None:
            for name, is_suspect in watched.items():
                value = self._namespace.get(name)
                if not (is_suspect or type(value) is dict):
                    continue
                places, last = _secret_places(value, is_suspect=is_suspect), seen.get(name, {})
                seen[name] = {id(one): one for _, one in places}  # Holding an object keeps its id its own.
                for key, one in places:
                    if id(one) not in last:
                        # A RuntimeError says that another thread is changing it.
                        with contextlib.suppress(trees.NotPlainData, RuntimeError):
                            self._learn(name, trees.encode(one if key is None else {key: one}))

        return catch_up

    def _learn(self, name: str, tree: Tree) -> bool:
        parts = list(withholding.named_secrets(name, tree))
        if name in self._generated:
            parts += [(name, text) for _, text in withholding.leaves(tree) if len(text) >= _SHORTEST_GENERATED]
        # `secret = "db-login"` is more likely the name of one, which the approver needs to see.
        new = [(label, text) for label, text in parts if not self._spelt_out.has_all(text) and not is_a_name(text)]
        for label, text in new:
            add = self._home.masker.add if len(self._learnt) < _MOST_SPELT_OUT else self._home.masker.add_in_bulk
            add(label, text, guessed=False)
            self._learnt.add(text)
        return bool(new)

    def is_private(self, name: str, tree: Tree, *, in_object: bool = False) -> bool:
        """Tell whether this value of a variable must be stored encrypted, and bound by a keyed digest."""
        key = name, trees.tree_digest(tree)
        if key not in self._verdicts:
            assigned = self.was_assigned(name)
            learnt = assigned and self._learn(name, tree)
            is_suspect = assigned or in_object or withholding.may_name_a_secret(name, tree)
            leaves = withholding.leaves(tree, name) if is_suspect else ()
            self._verdicts[key] = learnt or any(self._hidden(name, *leaf, in_object=in_object) for leaf in leaves)
        if self._verdicts[key]:
            self._private.add(name)
        elif not in_object:  # An object is looked into twice, the second time more deeply.
            self._private.discard(name)
        return self._verdicts[key]

    def was_assigned(self, name: str) -> bool:
        """Tell whether a step has set this variable, or this attribute of a module, or something was made from that."""
        return name in self._assigned or ("." in name and name.partition(".")[0] in self._set_by_steps)

    def shown(self, name: str, tree: Tree, *, in_object: bool = False) -> Tree:
        """Return a value without the parts that may not be shown."""

        def conceal(key: str, text: str) -> str:
            hidden = self._hidden(name, key, text, in_object=in_object)
            if hidden == [text] and self.was_assigned(name):
                return f"<withheld: {count(len(text), 'character')}>"
            return withholding.without(text, hidden)

        return withholding.withheld(tree, conceal, name)

    def _hidden(self, name: str, key: str, text: str, *, in_object: bool) -> list[str]:
        """Return the parts of one text in a variable that may not be shown: none, its passwords, or all of it."""
        is_named, assigned = any(withholding.named_secrets(key, text)), self.was_assigned(name)
        is_raw = in_object and bool(_RAW.search(key)) and not is_a_name(text)
        if not (is_named or assigned or is_raw):
            return []
        rest = _MARKER.sub("", self._home.masker.bound_by_name.mask(text))  # The verdict decides the digest.
        if assigned:
            any_number = self._any_number and not (is_named or name in self._generated)
            return [] if withholding.is_made_of(rest, self.public.has, any_number=any_number) else [text]
        if is_raw:
            return [] if self._spelt_out.has_all(rest) else [text]
        return [part for _, part in withholding.named_secrets(key, rest) if not self._spelt_out.has_all(part)]

    def on_a_card(self, line: str, names: Iterable[str]) -> str:
        """Return a shell line without the withheld parts of these variables."""
        return withholding.without(line, self._hidden_in(names))

    def as_run(self, text: str, names: Iterable[str], *, made_here: bool) -> str:
        """Return a command or an error for the record. `made_here` says that its cell may have made new secrets.

        That must say what ran, so only what looks like a secret is taken out, and not every new name.
        """
        names = self.small(names)
        self.learn(names)
        ids = {str(self._namespace.get(name)) for name in names if withholding.names_an_id(name)}
        hidden = [one for one in self._hidden_in(names) if not (one in ids or is_a_name(one))]
        text = withholding.without(self._home.masker.mask(text), hidden)
        if not made_here:
            return text
        text = withholding.without(text, (one for _, one in secrets_in_file("", text) if not self.public.has_all(one)))
        return withholding.without_random_words(text, lambda word: word in ids or self.public.has_all(word))

    def small(self, names: Iterable[str]) -> list[str]:
        """Leave out long collections. A loop over one would go through all of it for each of its commands."""
        sized = (list, tuple, set, dict)
        return [name for name in names if not isinstance(one := self._namespace.get(name), sized) or len(one) <= _MANY]

    def _hidden_in(self, names: Iterable[str]) -> list[str]:
        hidden: list[str] = []
        for name in self._namespace.keys() & set(names):
            value = self._namespace[name]
            # A check may use a password that no card has read yet.
            if (name in self._private and not _is_code(value)) or (
                isinstance(value, str | dict) and self.small([name])
            ):
                tree = carriers.contents_of(value, deep=True).tree
                leaves = withholding.leaves(tree, name)
                hidden += [part for key, text in leaves for part in self._hidden(name, key, text, in_object=False)]
                hidden += [secret for _, secret in withholding.leaves(tree) if secret in self._learnt]
        return [part for part in hidden if len(part) >= SHORTEST and not part.startswith("<")]


def _secret_places(value: object, *, is_suspect: bool) -> list[tuple[object, object]]:
    """Return the keys and items of a value that may be secrets. Of a long collection, the latest are enough."""
    if type(value) is dict:
        items = list(value.items()) if len(value) <= _MANY else []
        return [(key, one) for key, one in items if is_suspect or (isinstance(key, str) and names_a_secret(key))]
    return [(None, one) for one in (value[-_MANY:] if type(value) is list else [value])]


def _is_code(value: object) -> bool:
    return isinstance(value, ModuleType | type) or inspect.isroutine(value)
