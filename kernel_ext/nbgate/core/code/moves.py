"""Recognising code that changes the working folder or the environment."""

import ast
import re

from nbgate.core.code import python

_MAGICS = ("cd", "pushd", "popd", "set_env")
_CALLS = ("os.chdir", "load_dotenv", "environ.update", "environ.setdefault", "environ.pop")


def seems_to_move(code: python.Code) -> bool:
    """Tell by its look whether code changes the working folder or the environment."""
    for node in (node for tree in code.trees for node in ast.walk(tree)):
        match node:
            case ast.Expr(value=ast.Call(func=ast.Name(id="chdir"))):
                return True
            case ast.Expr(value=ast.Call(func=called)) if ast.unparse(called).endswith(_CALLS):
                return True
            case ast.Subscript(value=mapping, ctx=ast.Store() | ast.Del()) if ast.unparse(mapping).endswith("environ"):
                return True
    return any(name in _MAGICS or (name == "env" and re.search(r"\w[ =]\S", line)) for name, line in code.magics)
