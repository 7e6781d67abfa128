"""Python calls that change something, recognised by their names and arguments. Other calls give no effect."""

import ast
import re
from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType

from nbgate.core.tiers import aws
from nbgate.core.tiers import python_names as known
from nbgate.core.tiers.calls import Input
from nbgate.core.tiers.effect import UNKNOWN_WORD, Effect, Tier, is_free
from nbgate.core.tiers.python_context import Context
from nbgate.core.tiers.python_traffic import Traffic, http_verb, second_look
from nbgate.core.tiers.python_values import Scope, argument
from nbgate.core.tiers.rules import Rules
from nbgate.core.tiers.shell import argv_effects, script_effects
from nbgate.core.tiers.sql import classify_sql


def classify_python(
    tree: ast.AST, rules: Rules, names: Mapping[str, object] = MappingProxyType({}), *, definitions: bool = False
) -> list[Effect]:
    """Return the effects of the calls in the code. Never raises.

    `names` are the variables whose values are known. With `definitions`, the bodies of functions and classes count
    too.
    """
    reader = _CallVisitor(rules, Scope.of(names), definitions)
    try:
        reader.visit(tree)
    except (RecursionError, ValueError):
        reader.found.append(Effect(Tier.UNKNOWN, why="the code is too large or too deeply nested to follow"))
    if any(isinstance(effect, Traffic) for effect in reader.found):
        return second_look(reader.found, tree, Context().knowing(names), in_kernel=False)
    return reader.found


def classify_program(tree: ast.Module, rules: Rules) -> list[Effect]:
    """Return the effects of a whole program, such as the text after `python -c`. Its definitions count too."""
    return classify_python(tree, rules, definitions=True)


class _CallVisitor:
    """A walk over the code in the order of evaluation, which follows its variables and collects effects in `found`."""

    def __init__(self, rules: Rules, scope: Scope, definitions: bool) -> None:
        self.rules, self.scope, self.definitions = rules, scope, definitions
        self.found: list[Effect] = []

    def visit(self, node: ast.AST) -> None:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.ClassDef):
            if self.definitions:
                outer, self.scope = self.scope, self.scope.copy()
                self._visit_children(node)
                self.scope = outer
        elif isinstance(node, ast.Assign | ast.AnnAssign | ast.NamedExpr) and node.value:
            self.visit(node.value)
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            for target in targets:
                self._bind(target, node.value)
        elif isinstance(node, ast.withitem) and node.optional_vars:
            self.visit(node.context_expr)
            self._bind(node.optional_vars, node.context_expr)
        elif isinstance(node, ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp):
            for child in sorted(ast.iter_child_nodes(node), key=lambda each: not isinstance(each, ast.comprehension)):
                self.visit(child)
        elif isinstance(node, ast.If):
            before = dict(self.scope.values)
            self._visit_children(node)
            self.scope.values = {k: v for k, v in self.scope.values.items() if before.get(k, v) == v}
        else:
            self._visit_children(node)
            self.scope.notice(node)
            if isinstance(node, ast.Call) and (found := self._call_effects(node) + self._script_file_effects(node)):
                text = ast.unparse(node)
                self.found += [self.rules.settle(replace(one, text=text)) for one in found]

    def _visit_children(self, node: ast.AST) -> None:
        for child in ast.iter_child_nodes(node):
            self.visit(child)

    def _bind(self, target: ast.expr, value: ast.expr) -> None:
        if isinstance(target, ast.Name):
            self.scope.assign(target.id, value)
        else:
            self.visit(target)

    def _call_effects(self, call: ast.Call) -> list[Effect]:
        name = self.scope.origin(call.func)
        method = name.rpartition(".")[2]
        if "get_ipython." in name:
            return []
        if name in known.PROCESSES:
            return self._process_effects(call, name)
        if name in known.SIGNALS:
            probe = len(call.args) == 2 and self.scope.text(call.args[1]) == "0"
            return [] if probe else [Effect(Tier.T3, why=f"{name} signals a process", program=name, local=True)]
        if (paths := self._written_paths(call, name, method)) is not None:
            effect = Effect(Tier.T0, program=method).writing(map(self.scope.text, paths))
            return self._with_rmtree_denial(name, effect) if effect.writes else []
        position = 1 if name == known.SQL_PROBE else 0
        if method in known.SQL_METHODS and (code := argument(call, position, "sql", "query", "statement", "operation")):
            text = self.scope.text(code)
            effect = classify_sql(text, method)
            if effect.tier == Tier.T0 or (method == "query" and not known.SQL_SHAPE.search(text)):
                return []
            if effect.tier >= Tier.T3:
                if known.IN_MEMORY in name or name.startswith(("duckdb.sql", "duckdb.execute")):
                    return []
                return [effect if effect.tier is Tier.DENIED else Traffic(**vars(effect))]
        if why := self._service_change(call, name, method):
            if rule := known.DENIED.get(method):
                return [Effect(Tier.DENIED, why=why, program=method, rule=rule)]
            return [Traffic(Tier.T3, why=why, program=method)]
        if known.HELPERS.fullmatch(method) and (code := argument(call, 0, "cmd", "command")):
            found = [one for one in self._command_effects(code) if one.tier >= Tier.T3]
            if all(one.program == "" for one in found):  # A lone `>` is as likely a comparison as a redirect.
                return found if self.rules.of("".join(self.scope.text(code).split()[:1])) else []
            return [one.elsewhere() for one in found] if re.search("ssh|remote|paramiko|fabric|exec_", name) else found
        return []

    def _script_file_effects(self, call: ast.Call) -> list[Effect]:
        """Return an effect that names the file that the call runs, if it runs one.

        What the file does is left to the kernel's guard.
        """
        name, code = self.scope.origin(call.func), argument(call, 0, "path_name")
        path = ""
        if code and name == "runpy.run_path":
            path = self.scope.text(code)
        elif code and (name in known.RUNNERS or name.rpartition(".")[2] in known.SQL_METHODS):
            path = self.scope.file(code)
        return [Effect(Tier.T0, why=f"it runs {path}", scripts=(path,))] if path and not is_free(path) else []

    def _stdin_of(self, call: ast.Call) -> Input | None:
        given, stdin = argument(call, None, "input"), argument(call, None, "stdin")
        fed = given or stdin
        if fed is None or self.scope.origin(fed) == "subprocess.DEVNULL" or ast.unparse(fed) == "None":
            return None
        if given and UNKNOWN_WORD not in (text := self.scope.text(given)):
            return Input(text=text)
        path = self.scope.file(fed)
        return Input(file=path) if path and not given else Input(sources=(path,) if path else ())

    def _process_effects(self, call: ast.Call, name: str) -> list[Effect]:
        code = argument(call, 0, "args", "cmd", "command")
        if code is None:
            return []
        if name.endswith("_exec"):
            code = ast.List(call.args, ast.Load())
        stdin = self._stdin_of(call)
        found = self._command_effects(code, stdin)
        if folder := argument(call, None, "cwd"):
            fed = stdin.files if stdin else ()  # Python opened these, in its own folder.
            for at, one in enumerate(found):
                moved = one.under(self.scope.text(folder))
                pairs = zip(one.scripts, moved.scripts, strict=True)
                found[at] = replace(moved, scripts=tuple(old if old in fed else new for old, new in pairs))
        return found

    def _command_effects(self, code: ast.expr, stdin: Input | None = None) -> list[Effect]:
        if (words := self.scope.words(code)) is not None:
            return argv_effects(words, self.rules, classify_program, stdin)
        return script_effects(self.scope.text(code), self.rules, classify_program, variables={}, stdin=stdin)

    def _with_rmtree_denial(self, name: str, effect: Effect) -> list[Effect]:
        """Return the file operation's effect, or the denial that `rm -r` would get if it is `shutil.rmtree`."""
        if name == "shutil.rmtree":
            for one in argv_effects(["rm", "-r", "--", *effect.writes], self.rules, classify_program, stdin=None):
                if one.rule:
                    return [one]
        return [effect]

    def _written_paths(self, call: ast.Call, name: str, method: str) -> list[ast.expr] | None:
        """Return the paths that the call writes, or None if it is no file operation."""
        owner = call.func.value if isinstance(call.func, ast.Attribute) else None
        on_path = name.startswith("pathlib.")
        if name in known.OPENERS or (owner and method == "open"):
            if name in known.OPENERS:
                path, mode = argument(call, 0, "file", "filename", "name"), argument(call, 1, "mode")
            else:
                path, mode = owner, argument(call, 0, "mode")
            writing = mode and re.fullmatch(r"[bt]?([wax]|r[bt]?\+)[bt+]*([:|]\w*)?", self.scope.text(mode))
            return [path] if writing and path and "io.BytesIO" not in self.scope.origin(path) else []
        if name in known.FILE_FUNCTIONS:
            found = (
                argument(call, i, *(("dst",) if i else ("path", "name", "src", "file")))
                for i in known.FILE_FUNCTIONS[name]
            )
            return [path for path in found if path]
        if owner and (method in known.PATH_METHODS or (on_path and method == "chmod")):
            return None if "sftp" in name else [owner]
        if owner and on_path and method in ("rename", "replace") and len(call.args) == 1:
            return [owner, call.args[0]]
        if method in known.EXPORTS:
            path = argument(call, 0, "path", "path_or_buf", "buf", "fname", "excel_writer")
            if path and "://" in self.scope.text(path):
                return None
            if path is None or (isinstance(path, ast.Constant) and path.value is None):
                return []
            is_stream = self.scope.origin(path).startswith(("io.", "sys.std", "open", "pandas.ExcelWriter"))
            return [] if is_stream else [path]
        return None

    def _service_change(self, call: ast.Call, name: str, method: str) -> str:
        """Return why the call changes a service, or "" if it does not seem to."""
        owner = name.rpartition(".")[0]
        if verb := http_verb(call, self.scope, name):
            return f"it sends a {verb} request"
        if not owner or known.LOCAL_LIBRARIES.match(name) or known.KUBERNETES_QUESTIONS.fullmatch(method):
            return ""
        dry = argument(call, None, "DryRun", "dry_run")
        if (dry and self.scope.text(dry) in ("True", "All")) or known.IN_MEMORY in self._connection_origin(call):
            return ""
        if isinstance(call.func, ast.Attribute) and owner == known.AWS_CLIENT:
            return "" if aws.only_reads(method, {}) else f"{method} is not one of AWS's reading calls"
        by_owner = any(library.search(owner) and verbs.fullmatch(method) for library, verbs in known.SDKS)
        by_name = method in known.EXPORTS or known.SDK_METHODS.fullmatch(method)
        return f"{method} changes a service" if by_owner or by_name else ""

    def _connection_origin(self, call: ast.Call) -> str:
        given = argument(call, 1, "con")
        return self.scope.origin(given) if given else ""
