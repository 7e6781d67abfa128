"""Programs whose arguments are another command or another language. A rule picks one with `reader`."""

import re
import shlex
from collections.abc import Callable
from dataclasses import replace

from nbgate.core.tiers import aws, http_clients
from nbgate.core.tiers.calls import Call, Input
from nbgate.core.tiers.effect import UNKNOWN_WORD, Effect, Tier, joined
from nbgate.core.tiers.shell_options import SHELLS, shell_options
from nbgate.core.tiers.sql import classify_sql
from nbgate.core.tiers.sql_tokens import Dialect

# These use atomic groups, since Python before 3.11.5 can match a possessive repeat of a group wrongly.
_SED_BRACKET = r"\[\^?\]?(?>(?:\[:\w+:\]|[^\]\n]){0,200})\]"  # A delimiter inside it ends nothing.
_SED_ADDRESS = (
    rf"(?>(?:[\d$,~+!\s{{}};]|/(?>(?:\\.|{_SED_BRACKET}|[^/\\])*)/[IM]*"
    r"|\\(?P<a>[^\n])(?>(?:\\.|(?!(?P=a))[^\\])*)(?P=a)[IM]*)*)"
)
_SED_COMMAND = re.compile(
    _SED_ADDRESS + rf"(?:s(?P<d>[^\\\n])(?>(?:\\.|(?!(?P=d))(?:{_SED_BRACKET}|[^\\]))*)(?P=d)"
    r"(?>(?:\\.|(?!(?P=d))[^\\])*)(?P=d)(?P<flags>[gpiImMe\d]*)"
    r"|y(?P<y>[^\\\n])(?:(?>(?:\\.|(?!(?P=y))[^\\])*)(?P=y)){2}"
    r"|[wW]\s*(?P<file>[^\n]+)|(?P<run>e)|[aicrR#][^\n]*|[:btT][^;\n]*|.)",
    re.DOTALL,
)
_AWK_TEXT = re.compile(r'"(?:\\.|[^"\\])*"|(?<=[~(,{&|!;])\s*/(?:\\.|[^/\\\n])+/|^\s*/(?:\\.|[^/\\\n])+/')
# Standard input still runs after these.
_SQL_PRELUDES = {"-cmd", "--cmd", "-init", "--init", "--init-command", "--init_command"}
_SQL_PRELUDES |= {"--init-command-add", "--init_command_add"}
_AWK_GETLINE = re.compile(r"(?:\(([^()]{1,200})\)\s*|([@\w$ ]{1,200}))\|&?\s*getline")
_AWK_REPORTS = ("-d", "--dump-variables", "-o", "--pretty-print", "-p", "--profile")  # gawk writes these to a file.
_IN_MEMORY = re.compile(r"|:memory:|file::memory:.*|file:.*[?&]mode=memory(&.*)?")
_FIND_OPTION = re.compile(r"-[HLPEXdsx]+|-O\d+|--|-[Df]")  # GNU's and BSD's, which come before the paths.
_FIND_VALUED = re.compile(r"-(i?l?name|i?path|i?regex|i?wholename|printf|[acmB]?newer\w*|samefile|user|group|context)")
_PYTHON_CODE = re.compile(r"-[bBdEiIOPqRsSuvx]*([cm])(.*)", re.DOTALL)
_ANSIBLE_READS = {"ping", "setup", "gather_facts", "stat", "slurp", "find", "debug", "assert", "getent", "wait_for"}
_ANSIBLE_READS |= {"wait_for_connection", "win_ping"}


def _argv(call: Call) -> list[Effect]:
    """Classify the command that a wrapper such as `env` or `sudo` runs."""
    words = call.arguments.rest
    while words and re.match(r"\w+=|-$", words[0]):
        words = words[1:]
    if not words:
        starts_shell = call.program == "chroot" or call.arguments.has("-s", "-i", "--shell", "--login")
        return _shell_input(call) if starts_shell and call.stdin else [call.reads()]
    if call.program == "uv" and (words[0].endswith((".py", ".pyw")) or call.arguments.has("-s", "--script")):
        words = ["python", *words]
    return call.nested.argv(words, call.folder, call.stdin)


def _line(call: Call) -> list[Effect]:
    """Classify the remaining words as one line of shell, as `ssh` and `eval` run them."""
    if not call.arguments.rest:
        return _shell_input(call)
    return call.nested.script(" ".join(call.arguments.rest), call.folder, call.stdin)


def _xargs(call: Call) -> list[Effect]:
    words = call.arguments.rest or ["echo"]
    marks = call.arguments.values("-I", "-i", "-J", "--replace")
    if not marks and call.arguments.has("-i", "--replace"):
        marks = ["{}"]
    words = [word.replace(marks[0], UNKNOWN_WORD) for word in words] if marks else [*words, UNKNOWN_WORD]
    return call.nested.argv(words, call.folder, None)


def _su(call: Call) -> list[Effect]:
    if code := call.arguments.values("-c", "--command", "--session-command"):
        return call.nested.script(code[-1], call.folder, call.stdin)
    return (
        call.nested.argv(call.operands, call.folder, call.stdin)
        if call.arguments.has("-u", "--user")
        else _shell_input(call)
    )


def _trap(call: Call) -> list[Effect]:
    handler = call.operands[0] if len(call.operands) > 1 else "-"
    return [] if handler == "-" else call.nested.script(handler, call.folder, None)


def _shell(call: Call) -> list[Effect]:
    flags, rest = {name for name, _ in call.arguments.flags}, call.arguments.rest
    if (shell := call.program.rstrip("0123456789.")) in SHELLS:
        flags, rest = shell_options(shell, call.words)
        if "-n" in flags and "-i" not in flags:
            return [call.effect(Tier.T1, "validates locally")]
    if "-c" in flags and rest:
        return call.nested.script(rest[0], call.folder, call.stdin, rest[2:])
    if rest and rest[0].startswith("/dev/fd/"):
        return [call.effect(Tier.T3, "runs whatever another command prints")]
    if rest and rest[0] not in ("-", "/dev/stdin") and "-s" not in flags:
        return [call.effect(Tier.UNKNOWN, f"runs the script {rest[0]}", rest[:1])]
    return _shell_input(call)


def _shell_input(call: Call) -> list[Effect]:
    """Classify standard input as a shell script."""
    if call.stdin and call.stdin.text is not None:
        return call.nested.script(call.stdin.text, call.folder, None)
    return [_unseen_input(call)]


def _unseen_input(call: Call) -> Effect:
    """Return the effect of running standard input whose text is not known."""
    if call.stdin is None:
        return call.effect(Tier.UNKNOWN, "runs commands that cannot be seen here")
    if call.stdin.file:
        return replace(call.effect(Tier.UNKNOWN, f"runs {call.stdin.file}"), scripts=(call.stdin.file,))
    return replace(call.effect(Tier.T3, "runs whatever is piped into it"), scripts=call.stdin.sources)


def _input(call: Call) -> list[Effect]:
    """Classify each line of standard input as one more run of the program."""
    if call.stdin is None or call.stdin.text is None:
        return [_unseen_input(call)]
    lines = filter(None, map(str.split, call.stdin.text.splitlines()))
    return [one for words in lines for one in call.nested.argv([call.program, *words], call.folder, None)]


def _connection(call: Call) -> list[Effect]:
    """Classify a program that sends its standard input to a server. An empty line or a goodbye only connects."""
    given = call.stdin or Input()
    if given.files or not re.fullmatch(r"\s*(q|quit|(get|head|ehlo) .*)?\s*", given.text or "", re.I | re.S):
        return [call.effect(Tier.UNKNOWN, "sends its input to a server")]
    return [call.reads()]


def _python(call: Call) -> list[Effect]:
    rest = call.arguments.rest
    for at, word in enumerate(call.words[: len(call.words) - len(rest)], 1):
        # `-m` and `-c` end Python's own flags, and their value may be attached.
        if (flag := _PYTHON_CODE.fullmatch(word)) and (given := [*filter(None, [flag[2]]), *call.words[at:]]):
            if flag[1] == "m":
                first, *others = call.nested.argv(given, call.folder, call.stdin) or [call.reads()]
                module = joined(call.folder, given[0].partition(".")[0])
                return [replace(first, imports=(module, *first.imports)), *others]
            return call.nested.python(given[0], call.folder)
    if rest and rest[0] != "-":
        return [call.effect(Tier.UNKNOWN, f"runs the script {rest[0]}", rest[:1])]
    if call.stdin and call.stdin.text is not None:
        return call.nested.python(call.stdin.text, call.folder)
    return [_unseen_input(call)]


def _sql(call: Call) -> list[Effect]:
    code, files = call.places(call.rule.code), call.places(call.rule.scripts)
    found = [call.effect(Tier.UNKNOWN, f"runs the statements in {path}", [path]) for path in files if path != "-"]
    preludes = call.arguments.values(*_SQL_PRELUDES)
    if "-" in files or not (code or files) or (call.stdin and len(preludes) == len(code) + len(files)):
        if call.stdin and call.stdin.text is not None:
            code.append(call.stdin.text)
        else:
            found.append(_unseen_input(call))
    if code:
        in_memory = Dialect.of(call.program) is Dialect.SQLITE and bool(
            _IN_MEMORY.fullmatch("".join(call.operands[:1]))
        )
        effect = classify_sql("\n;\n".join(code), call.program, in_memory=in_memory and not files)
        found.append(effect.under(call.folder))
    return found


def _sed(call: Call) -> list[Effect]:
    code, scripts = call.arguments.values("-e", "--expression"), call.arguments.values("-f", "--file")
    files = [word for word in call.operands if word]  # BSD's `-i ''` leaves an empty word.
    if call.arguments.has("-l") and files and files[0].isdigit():
        del files[0]  # GNU's `-l` takes a number, and BSD's takes nothing.
    if not code and not scripts:
        code, files = files[:1], files[1:]
    writes = files if call.arguments.has("-i", "-I", "--in-place") else []
    effect = call.effect(Tier.UNKNOWN, "runs a script file", scripts) if scripts else call.reads()
    if UNKNOWN_WORD in code:
        effect = call.effect(Tier.UNKNOWN, "runs a script that is not known yet", scripts)
    for command in _SED_COMMAND.finditer("\n".join(code).replace(UNKNOWN_WORD, "0") + "\n;p"):
        if command["run"] or "e" in (command["flags"] or ""):
            effect = call.effect(Tier.UNKNOWN, "runs commands from its input", scripts)
        if command["file"]:
            writes.append(UNKNOWN_WORD if UNKNOWN_WORD in "".join(code) else command["file"].strip())
    return [effect.writing(joined(call.folder, path) for path in writes)]


def _awk(call: Call) -> list[Effect]:
    if scripts := call.arguments.values("-f", "--file", "-E", "--exec"):
        return [call.effect(Tier.UNKNOWN, "runs a script file", scripts)]
    if call.arguments.has("-W=e*"):  # mawk's `-W exec FILE`.
        return [call.effect(Tier.UNKNOWN, "runs a script file", call.operands[:1])]
    sources = call.arguments.values("-e", "--source")
    program, files = (sources, call.operands) if sources else (call.operands[:1], call.operands[1:])
    libraries = call.arguments.values("-i", "--include") + re.findall(r'@include\s*"([^"]+)"', "\n".join(program))
    texts: list[str] = []

    def set_aside(match: re.Match[str]) -> str:
        texts.append(match[0][1:-1].replace('\\"', '"'))
        return f"@{len(texts) - 1}@"

    def value(expression: str) -> str:
        pieces = re.findall(r"@(\d+)@|[^@\s]+", expression)
        return "".join(texts[int(piece)] if piece else UNKNOWN_WORD for piece in pieces)

    code = _AWK_TEXT.sub(set_aside, "\n".join(program).replace("@", " "))
    code = re.sub(r"(?<=,)[ \t]*\n|\\\n", " ", code)  # A statement goes on after a comma or a backslash.
    commands = re.findall(r"\bsystem\s*\(([^)]*)", code)
    commands += ["".join(groups).strip() or "?" for groups in _AWK_GETLINE.findall(code)]
    writes = files if any(name.startswith("inplace") for name in libraries) else []
    writes += [path or UNKNOWN_WORD for flag, path in call.arguments.flags if flag in _AWK_REPORTS]
    for statement in re.findall(r"\bprintf?\b[^;}\n]*", code):
        bare = re.sub(r"\([^()]*\)", "_", re.sub(r"\([^()]*\)", "_", statement))
        if target := re.search(r">>?(.+)", bare):
            writes.append(value(target[1]))
        elif piped := re.search(r"(?<!\|)\|(?!\|)(.+)", bare):
            commands.append(piped[1])
    inner = [one for command in commands for one in call.nested.script(value(command), call.folder, Input())]
    if UNKNOWN_WORD in program or any(not name.startswith("inplace") for name in libraries):
        inner.append(call.effect(Tier.UNKNOWN, "runs code that cannot be seen here"))
    return [call.reads(writes), *inner]


def _find(call: Call) -> list[Effect]:
    words, roots = list(call.words), []
    while words and _FIND_OPTION.fullmatch(option := words[0]):
        roots += words[1:2] if option == "-f" else []
        del words[: 2 if option in ("-D", "-f") else 1]
    count = next((index for index, word in enumerate(words) if word.startswith(("-", "(", "!"))), len(words))
    roots += ["/"] if "-files0-from" in words else words[:count]  # Paths from a file may be anywhere.
    matches = [joined(root, UNKNOWN_WORD) for root in roots or ["."]]
    found: list[Effect] = []
    writes: list[str] = []
    remaining = iter(words[count:])
    for word in remaining:
        if word == "-delete":
            writes += matches
        elif word in ("-fprint", "-fprint0", "-fprintf", "-fls"):
            writes.append(next(remaining, ""))
            if word == "-fprintf":
                next(remaining, "")
        elif word in ("-exec", "-execdir", "-ok", "-okdir"):
            command: list[str] = []
            while (part := next(remaining, ";")) != ";" and (part != "+" or "{}" not in "".join(command[-1:])):
                command.append(part)
            folder = joined(call.folder, UNKNOWN_WORD) if word.endswith("dir") else call.folder
            for match in matches:
                found += call.nested.argv([part.replace("{}", match) for part in command], folder, None)
        elif _FIND_VALUED.fullmatch(word):
            next(remaining, "")
    return [call.reads(writes), *found]


def _ansible(call: Call) -> list[Effect]:
    named = (call.arguments.values("-m", "--module-name") or ["command"])[-1]
    module = re.sub(r"^ansible\.\w+\.", "", named)  # Another collection's `find` may do anything.
    given = " ".join(call.arguments.values("-a", "--args"))
    if module in ("command", "shell", "raw"):
        line = re.sub(
            r"\{\{.*?\}\}", UNKNOWN_WORD, re.sub(r"\b(chdir|creates|removes|executable)=\S+|^cmd=", "", given)
        )
        return call.nested.script(line, "", None)
    if re.search(r"\b(lookup|query|q)\(\W*([\w.]*\.)?(pipe|lines|password)\b", given):
        return [call.effect(Tier.UNKNOWN, "uses a lookup that runs a command or writes a file")]
    if module == "uri" and given == UNKNOWN_WORD:
        return [call.effect(Tier.UNKNOWN, "sends a request that is not known yet")]
    if module in _ANSIBLE_READS or module.endswith(("_facts", "_info")):
        return [call.reads()]
    if module == "uri" and not re.search(r"method\W+(?!GET|HEAD)\w|\bdest[\"']?\s*[=:]", given, re.IGNORECASE):
        return [call.reads()]
    if UNKNOWN_WORD in module:
        return [call.effect(Tier.UNKNOWN, "runs a module that is not known yet")]
    return [call.effect(Tier.T3, f"changes hosts with the module {shlex.quote(module)}")]


READERS: dict[str, Callable[[Call], list[Effect]]] = {
    "argv": _argv, "line": _line, "xargs": _xargs, "su": _su, "trap": _trap, "shell": _shell, "python": _python,
    "sql": _sql, "sed": _sed, "awk": _awk, "find": _find, "ansible": _ansible,
    "input": _input, "connection": _connection, "aws": aws.command_line,
    "curl": http_clients.curl, "wget": http_clients.wget, "httpie": http_clients.httpie, "gh": http_clients.gh_api,
}  # fmt: skip
