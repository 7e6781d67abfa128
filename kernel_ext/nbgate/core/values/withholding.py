"""What may be shown of a value that nobody has declared a secret, and that may be one."""

import ast
import itertools
import re
from collections.abc import Callable, Iterable, Iterator

from nbgate.core.values import trees
from nbgate.core.values.secret_files import PASSWORD_FLAG, has_a_sign, passwords_in_commands, secrets_in_file
from nbgate.core.values.secret_parts import (
    Part,
    looks_like_a_password,
    names_a_secret,
    secrets_in,
    secrets_of_environment,
)
from nbgate.core.values.secret_set import texts_of
from nbgate.core.values.trees import Tree

IsPublic = Callable[[str], bool]  # Whether a word is on the record already.

WITHHELD = "<withheld>"
_WORD = re.compile(r"[^\W_]+")
_NUMBER = re.compile(r"\d{1,14}(T\d{2,6})?Z?")  # A count, an id or a timestamp.
_SMALL_NUMBER = re.compile(r"\d{1,3}")
_RANDOM = re.compile(r"(?<![\w+=-])[\w+=-]{20,}")
_PIECE_OF_A_NAME = re.compile(r"[a-z\d]+|[A-Z\d]+|[a-z]*(?:[A-Z]{1,4}(?:[a-z]{2,}|\d)|\d)+[A-Z]{0,4}")
_NAMES_AN_ID = re.compile(r"(?i)(sha\d*|commit|rev|revision|head|ref|digest|hash|sum|tag|version|ids?|image|host)$")
_GENERATES = re.compile(r"\bsecrets\.|\btoken_(hex|urlsafe|bytes)\b|urandom|generate_key|openssl rand|\bpwgen\b")
_QUOTED_SETTING = re.compile(r"""([\w.-]+)["'\]]*(?::\s*\w+)?\s*[=:,]\s*[a-z]{0,2}(["'])(.+?)\2""")
_OF_REDIS = re.compile("requirepass|(master|primary)auth|[a-z-]+-pass")
_MOST_ARGUMENTS = 50
_CONTAINERS = ("tuple", "set", "frozenset", "path", "uuid")


def leaves(tree: Tree, key: str = "") -> Iterator[tuple[str, str]]:
    """Yield each text and whole number in a tree, dict keys too, with the nearest key above it."""
    tag = trees.tag_of(tree)
    if isinstance(tree, str) or type(tree) is int:
        yield key, str(tree)
    elif isinstance(tree, list):
        for inner, item in _with_keys(tree, key):
            yield from leaves(item, inner)
    elif tag in _CONTAINERS:
        yield from leaves(tree["value"], key)
    elif tag == "bytes":
        yield key, trees.decode(tree).decode("utf-8", "replace")
    elif tag == "texts":
        yield from ((key, text) for text in tree["value"][1].split(tree["value"][0]))
    elif tag == "series":
        yield from leaves(tree["value"][1], key)
    elif tag == "frame":
        for column in (*tree["value"]["index"], *tree["value"]["columns"]):
            yield from leaves(column["values"], str(column["name"]))
    elif tag == "map" or (tag is None and isinstance(tree, dict)):
        for name, item in tree["value"] if tag else tree.items():
            yield from leaves(name)
            yield from leaves(item, name if isinstance(name, str) else key)


def _with_keys(items: list[Tree], key: str) -> Iterable[tuple[str, Tree]]:
    """Pair a list's items with its key. Among a command's arguments, one that follows `--password` has that key."""
    if len(items) > _MOST_ARGUMENTS or not all(isinstance(item, str) for item in items):
        return zip(itertools.repeat(key), items)
    is_redis = any(item.endswith(("redis-cli", "valkey-cli")) for item in items)
    flags = (PASSWORD_FLAG.fullmatch(before) or (is_redis and before == "-a") for before in ["", *items])
    return (
        ("password" if follows and item[:1] != "-" else key, item) for follows, item in zip(flags, items, strict=False)
    )


def words_of(text: str) -> list[str]:
    """Return the runs of letters and digits in a text."""
    return _WORD.findall(text)


def is_made_of(text: str, is_public: IsPublic, *, any_number: bool) -> bool:
    """Tell whether a text has only words that are on the record already, and numbers."""
    number = _NUMBER if any_number else _SMALL_NUMBER
    return "\ufffd" not in text and all(number.fullmatch(word) or is_public(word) for word in words_of(text))


def may_name_a_secret(name: str, tree: Tree) -> bool:
    """Tell whether `named_secrets` may find any. One search of all texts is much faster than a look at each."""
    return has_a_sign("\0".join([name, *texts_of(tree)]))


def named_secrets(name: str, tree: Tree) -> Iterator[Part]:
    """Yield the parts of a value that their names announce as secrets, and the passwords in its URLs."""
    for key, text in leaves(tree, name) if isinstance(tree, str) or may_name_a_secret(name, tree) else ():
        if names_a_secret(key) or "://" in text or "=" in text:
            yield from secrets_of_environment({key or name: text})
        if "\n" in text or ": " in text or (" " in text and names_a_secret(text.split(" ", 1)[0])):
            yield from secrets_in_file("", text)
        elif " -" in text:
            yield from passwords_in_commands(text)
        if text.startswith("-p") and "=" not in text and looks_like_a_password(text[2:]):  # Among mysql's arguments.
            yield "password", text[2:]
        if text.startswith(("{", "[")):
            yield from ((inner, value) for inner, _, value in _QUOTED_SETTING.findall(text) if names_a_secret(inner))


def is_a_name(text: str) -> bool:
    """Tell whether a text is made like a name, an address or a number, and not like a password."""
    return not any(secrets_in("value", text))


def evident_secrets(name: str, tree: Tree) -> list[Part]:
    """Return the named secrets that also look like one. `secret = "db-login"` is more likely the name of one.

    A table is left out, since it may have millions of cells.
    """
    if trees.tag_of(tree) in ("frame", "series"):
        return []
    if not may_name_a_secret(name, tree):
        return []
    found = (*named_secrets(name, tree), *_after_their_names(tree))
    return [(label, text) for label, text in found if looks_like_a_password(text, label)]


def _after_their_names(tree: Tree) -> Iterator[Part]:
    """Yield the secrets of a list or a text in which names and values take turns, as Redis's CONFIG GET answers.

    What follows may as well be the next name, so only what no name looks like is taken.
    """
    lines = (line for _, text in leaves(tree) for line in text.splitlines() or [""])
    for name, value in itertools.pairwise(lines):
        if _OF_REDIS.fullmatch(name) and not re.fullmatch("[a-z_-]*", value):
            yield "password", value
        elif PASSWORD_FLAG.fullmatch(f"-{name.lstrip('-')}") and " " not in value and not value.isalpha():
            yield "secret", value  # Under that label, what looks like a name is left.


def withheld(tree: Tree, conceal: Callable[[str, str], str], key: str = "") -> Tree:
    """Return the tree with each text as `conceal`, given its key and that text, makes it. Other leaves go whole."""
    tag = trees.tag_of(tree)
    if isinstance(tree, str):
        return conceal(key, tree)
    if isinstance(tree, list):
        return [withheld(item, conceal, inner) for inner, item in _with_keys(tree, key)]
    if tag in ("tuple", "set", "frozenset"):
        return trees.tagged(tag, withheld(tree["value"], conceal, key))
    if tag == "map" or (tag is None and isinstance(tree, dict)):
        pairs = tree["value"] if tag else tree.items()
        kept = [[withheld(name, conceal), withheld(item, conceal, trees.key_name(name))] for name, item in pairs]
        return trees.tagged("map", kept)
    is_shown = all(conceal(inner, text) == text for inner, text in leaves(tree, key))
    return tree if is_shown else f"<withheld: {tag or 'number'}>"


def without(text: str, parts: Iterable[str]) -> str:
    """Return the text without these parts, in any letter case, also where a shell or Python has quoted them."""
    for part in sorted(set(parts), key=len, reverse=True):
        for spelling in {part, part.replace("'", "'\"'\"'"), part.replace("'", "'\\''"), repr(part)[1:-1]}:
            if spelling.lower() in text.lower():
                text = re.sub(re.escape(spelling), WITHHELD, text, flags=re.IGNORECASE)
    return text


def without_url_passwords(text: str) -> str:
    """Return the text without the password of any URL in it."""
    return re.sub(r"(://[^\s:/@]*:)[^\s/]+@", rf"\1{WITHHELD}@", text)


def without_random_words(text: str, is_public: IsPublic = lambda _: False) -> str:
    """Return the text with a note in the place of each long word that looks like a token."""

    def shown(found: re.Match[str]) -> str:
        name, equals, value = found[0].partition("=") if re.match(r"[\w-]+=[^=]", found[0]) else ("", "", found[0])
        if not _looks_random(value) or text[: found.start()].endswith("sha256:") or is_public(value):
            return found[0]
        return f"{name}{equals}<withheld: {len(value)} characters>"

    return _RANDOM.sub(shown, text)


def _looks_random(word: str) -> bool:
    """Tell whether some long stretch of a word changes between letters and digits, or cases, as names do not."""
    pieces = words_of(word)
    # In base64 for URLs, `-` and `_` fall anywhere. A name's pieces are words or numbers.
    if sum(len(piece) for piece in pieces if not _PIECE_OF_A_NAME.fullmatch(piece)) >= 12:
        return True
    stretches = (one for one in pieces if len(one) >= 14)
    return any(len(re.findall(r"\d[A-Za-z]|[A-Z]{2}[a-z]", one)) >= 2 for one in stretches)


def names_an_id(name: str) -> bool:
    """Tell whether a name says that its value, however random it looks, only identifies something."""
    return bool(_NAMES_AN_ID.search(name)) and not names_a_secret(name)


def generated_in(tree: ast.AST) -> set[str]:
    """Return the variables to which code gives a new secret, as `password = secrets.token_hex()` does."""
    return {
        target.id
        for node in ast.walk(tree)
        if isinstance(node, ast.Assign)
        for target in node.targets
        if isinstance(target, ast.Name) and _is_generated(node.value)
    }


def _is_generated(value: ast.expr) -> bool:
    """Tell whether all of a value is newly generated, and not only a field of it or the end of a name."""
    is_mixed = any(isinstance(node, ast.JoinedStr | ast.BinOp | ast.Dict) for node in ast.walk(value))
    return not is_mixed and bool(_GENERATES.search(ast.unparse(value)))


def without_secret_literals(source: str) -> str:
    """Return source code without the quoted values that are, or look like, passwords and tokens."""

    def setting(found: re.Match[str]) -> str:
        is_secret = names_a_secret(found[1])
        return f"{found[0][: found.start(3) - found.start()]}<withheld>{found[2]}" if is_secret else found[0]

    source = without_url_passwords(source)
    source = re.sub(
        r"""(?i)\b(password=)(?!["'{]|[\w.]+[\[(]["'])[^\s"';&,)]+(?=[^"'\n]*["'])""", r"\1<withheld>", source
    )
    return without_random_words(_QUOTED_SETTING.sub(setting, source))
