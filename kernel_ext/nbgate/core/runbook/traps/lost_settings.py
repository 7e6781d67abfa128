"""What a shell sets for itself and loses when it ends. Each `!` line and each `%%bash` cell has a shell of its own."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from tree_sitter import Node

from nbgate.core.code import bash, braces
from nbgate.core.code.scripts import Form, Script
from nbgate.core.model.records import Role
from nbgate.core.runbook.headers import TESTING
from nbgate.core.runbook.traps.calls import PASSIVE
from nbgate.core.tiers import UNKNOWN_WORD
from nbgate.core.tiers.words import expand, source, value_of

MAY_SET = re.compile(r"=|\b(cd|pushd|source|umask|ulimit|unset|set|shopt|alias|activate|eval|nvm)\b|(?<!\S)\.\s")
_OTHER_SETTERS = re.compile(
    r"(source|\.)\s+\S*(activate|env|env\.\w+|rc|rc\.sh|profile)['\"]?|(conda|mamba|micromamba)\s+activate\b.*|nvm\s+use\b.*"
    r"|alias\s.*=.*|ulimit\s.*\s\w+|shopt\s+-[su].*|set\s+[-+].*|eval\s+\"?\$\(.*\b(ssh-agent|\w*env|hook|init)\b.*"
)
_PLAIN = re.compile(r"[\w@%+=:,./{}-]+")
_LOOKERS = (*PASSIVE, "ls", "env", "printenv", "which", "whoami", "id")
_IGNORE_SETTINGS = (*PASSIVE, "test", "grep", "cat", "head", "tail", "wc", "sort", "tee")
# Variables that say where a program goes: their names, the programs, and the arguments that say it in their place.
_AIMING = (
    ("KUBECONFIG", "kubectl|oc|helm|flux", "--kubeconfig|--context|--kube-context"),
    ("AWS_(PROFILE|(DEFAULT_)?REGION|ENDPOINT_URL|ACCESS_KEY_ID)", "aws|eksctl|terraform|tofu", "--profile|--region"),
    ("PG(HOST|PORT|DATABASE|USER|SERVICE)", "psql|pg_dump(all)?|pg_restore", r"\s-[hpdU]|--host|--dbname|://|[{$]"),
    ("DOCKER_(HOST|CONTEXT)", "docker|docker-compose", r"\s-H|--host|--context"),
    ("TF_(WORKSPACE|VAR_\\w+)", "terraform|tofu", "-var|tfplan"),
    ("VAULT_(ADDR|NAMESPACE)", "vault", "-address|-namespace"),
    ("CLOUDSDK_\\w+", "gcloud|gsutil", "--project|--configuration"),
)


def lost_settings(
    script: Script, later: Sequence[Script], kept: set[str], role: Role, *, above_steps: bool
) -> Iterator[str]:
    """Yield a notice for each setting that no command of the script uses, or that a `later` script expects.

    `kept` are the variables that reach a shell from Python. In a test, `cd x` may be there to see that x exists.
    `above_steps` says that the script runs before the first step, where a setting is no drift.
    """
    root = bash.parse(script.bash.encode("utf-8", "replace") + b"\n")
    if root.has_error or script.form is Form.CALL:
        return
    statements, written = _sequence(root), script.written.encode("utf-8", "replace")
    where = "line" if script.form is Form.LINE else "cell"
    for at, statement in enumerate(statements):
        text = written[statement.start_byte : statement.end_byte].decode("utf-8", "replace")
        kind, names = _kind(statement), _assigned(statement)
        if not kind or (role in TESTING and kind == "cd"):
            continue
        expected = [name for name in names if name not in kept and any(_expects(one, name) for one in later)]
        is_used = any(_uses(one, kind, captured=script.captured) for one in reversed(statements[at + 1 :]))
        is_tidying = at > 0 and (
            kind in ("unset", "other") or (kind != "export" and kind in map(_kind, statements[:at]))
        )
        is_tidying &= any(not _kind(one) for one in statements[:at])
        without = f", so a later command does not find ${expected[0]}" if expected else ""
        if is_used and not (expected or is_tidying or kept.intersection(names)):
            followers = set() if script.captured else _programs_in(statements[at + 1 :])
            if program := _left_without(statement, text, followers, later, role):
                without = f", so a later {program} runs without it"
        if without or not (is_used or is_tidying or kind == "assignment"):
            lost = f"`{text}` is lost at the end of its {where}, which has a shell of its own{without}."
            yield f"{lost} {_mend(statement, text, written, script.form, lasts=above_steps and role is Role.SETUP)}"


def _left_without(statement: Node, text: str, followers: set[str], later: Sequence[Script], role: Role) -> str:
    """Return a later program that a `cd` or an `export` seems meant for, although `followers` use it too, or ""."""
    kind, names = _kind(statement), _assigned(statement)
    if kind not in ("cd", "export") or role is Role.OBSERVE:
        return ""
    words = names or [text.split(maxsplit=1)[1].strip("'\"/")]
    repeats = re.compile("|".join([*(rf"(?<![\w-]){re.escape(one)}(?![\w-])" for one in words), r"(?<!\S)source\s"]))
    unaware = [one for one in later if not repeats.search(one.written)]
    for variables, programs, instead in _AIMING:
        if any(re.fullmatch(variables, name) for name in names):
            aimless = (name for one in unaware if not re.search(instead, one.written) for name in _programs(one))
            return next((name for name in aimless if re.fullmatch(programs, name)), "")
    if len(unaware) < len(later) or not followers:  # Its author knows that it has to be said again.
        return ""
    programs_left = (name for one in later if "cd" not in (own := _programs(one)) for name in own)
    users = (name for name in programs_left if name not in _IGNORE_SETTINGS)
    if followers <= {*_LOOKERS, "grep"}:  # They only show that it has worked.
        return next(users, "")
    # Set-up changes nothing, so it is there for the cells below.
    return next((name for name in users if name in followers), "") if role is Role.SETUP else ""


def _programs_in(nodes: Sequence[Node]) -> set[str]:
    """Return the programs that these statements start, and `>` if they write a file."""
    inside = [one for node in nodes for one in bash.walk(node)]
    writes = any(one.type == "file_redirect" and not re.search("&|/dev/null", source(one)) for one in inside)
    names = {bash.name_of(one).rpartition("/")[2] for one in inside if one.type == "command"}
    return names | {">"} if writes else names


@lru_cache(maxsize=1024)
def _programs(script: Script) -> list[str]:
    return sorted(_programs_in([bash.parse(script.bash.encode("utf-8", "replace") + b"\n")]) - {">"})


def _sequence(root: Node) -> list[Node]:
    """Return the script's own statements in order, with those that `&&` joins. One before `||` is left in its list."""
    found, stack = [], list(reversed(root.named_children))
    while stack:
        node = stack.pop()
        if node.type == "list" and any(one.type == "&&" for one in node.children):
            stack += reversed(node.named_children)
        elif node.type == "list" and bash.name_of(node.named_children[-1]) == "exit":
            stack.append(node.named_children[0])
        elif node.type != "comment":
            found.append(node)
    return found


def _kind(statement: Node) -> str:
    """Return what sort of thing a statement sets in its shell, or "" if it sets nothing."""
    text = source(statement)
    if statement.type == "variable_assignment":
        return "assignment"
    if statement.type == "declaration_command":
        return "export" if text.startswith("export") and _assigned(statement) else "assignment"
    if statement.type == "unset_command":
        return "unset"
    if statement.type != "command":
        return ""
    name, has_operand = bash.name_of(statement), bool(statement.children_by_field_name("argument"))
    if name in ("cd", "pushd") and has_operand:
        return "cd"
    if re.fullmatch(r"umask\s+[0-7]{1,4}", text):
        return "umask"
    if not _OTHER_SETTERS.fullmatch(text):
        return ""
    return "other" if name in ("set", "shopt") else "environment"


def _assignments(statement: Node) -> list[Node]:
    if statement.type == "declaration_command":
        return [one for one in statement.named_children if one.type == "variable_assignment"]
    return [statement] if statement.type == "variable_assignment" else []


def _assigned(statement: Node) -> list[str]:
    return [bash.name_of(one) for one in _assignments(statement)]


def _uses(statement: Node, kind: str, *, captured: bool) -> bool:
    """Tell whether a statement may put an earlier setting to use. Printing it, or setting another, does not."""
    if any(one.type.endswith("_substitution") for one in bash.walk(statement)):
        return True
    if _kind(statement):
        return _kind(statement) == "environment" and kind == "cd"
    only_prints = statement.type == "command" and bash.name_of(statement) in PASSIVE
    shows_it = captured or kind == "environment"
    return not only_prints or (shows_it and bool(re.search(r"[$*]|^pwd", source(statement))))


def _expects(script: Script, name: str) -> bool:
    """Tell whether a script reads a variable that it does not set."""
    if name not in script.written or name in ("PATH", "HOME") or script.form is Form.CALL:
        return False
    if name not in braces.shell_variables(script.written) or re.search(r"(?<!\S)(source|\.|eval)\s", script.written):
        return False
    nodes = bash.walk(bash.parse(script.bash.encode("utf-8", "replace")))
    reads = [node.parent and "expansion" in node.parent.type for node in nodes if source(node) == name]
    return bool(reads) and all(reads)


def _mend(statement: Node, text: str, written: bytes, form: Form, *, lasts: bool) -> str:
    """Return the advice. `lasts` says that the kernel may be changed here, which further down would void a grant."""
    lines, each = _in_python(statement, text, written), f"{'!' if form is Form.LINE else ''}{text} && COMMAND"
    if lines and lasts:
        return f"{'Write' if form is Form.LINE else 'In a Python cell, write'}: {lines}"
    if lines and _kind(statement) != "cd" and "{" not in text:  # A folder or a value may not exist further up.
        moved = " and ".join(f"`{line}`" for line in lines.split("\n"))
        return f"Put {moved} in a set-up cell above the first step, or repeat it for each command. Write: {each}"
    return f"Put it before each command that needs it. Write: {each}"


def _in_python(statement: Node, text: str, written: bytes) -> str:
    """Return the lines that set the same thing in the kernel, which every later shell inherits, or ""."""

    def plain(node: Node | None) -> str:
        word = written[node.start_byte : node.end_byte].decode("utf-8", "replace") if node else ""
        word = word[1:-1] if node and node.type in ("string", "raw_string") else word
        return word if _PLAIN.fullmatch(word) else ""

    kind, operands = _kind(statement), statement.children_by_field_name("argument")
    if kind == "cd":
        return f"%cd {folder}" if len(operands) == 1 and (folder := plain(operands[0])) else ""
    if kind == "umask":
        return f"import os; os.umask(0o{expand(operands[0], {})[0]})"
    if kind == "unset":
        names = [source(one) for one in statement.named_children if one.type == "variable_name"]
        return "; ".join(["import os", *(f'os.environ.pop("{name}", None)' for name in names)]) if names else ""
    lines = []
    for one in _assignments(statement):
        value = one.child_by_field_name("value")
        literal = value_of(value, {"HOME": UNKNOWN_WORD, "PWD": UNKNOWN_WORD}) if value else ""
        if word := plain(value):
            lines.append(f"%env {bash.name_of(one)}={word}")
        elif UNKNOWN_WORD in literal or "~" in literal or "{" in text:
            return ""
        else:
            lines.append(f"import os; os.environ[{bash.name_of(one)!r}] = {literal!r}")
    return "\n".join(lines)
