"""Probes that read what a program prints."""

import json
import os
import shlex
import subprocess
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from nbgate.core.values.text import clip
from nbgate.probes._errors import ProbeError, reading

Words = Sequence[str | int | Path]


def command(
    args: Words,
    *,
    cwd: str | Path | None = None,
    env: Mapping[str, str] | None = None,
    ok_exit: Collection[int] = (0,),
    timeout: float = 60,
) -> str:
    """Run a program and return its standard output, less the last line end: `command(["uname", "-r"])`.

    No shell reads the words. `env` adds to the environment. A program that is not installed raises FileNotFoundError,
    by which the gate knows to look for it elsewhere.
    """
    if isinstance(args, str) or not args:
        raise ProbeError('A command is a list of words, such as ["uname", "-r"]. For a shell, write `out = !line`.')
    words = [str(word) for word in args]
    if cwd is not None and not Path(cwd).is_dir():
        raise ProbeError(f"Cannot run `{shlex.join(words)}`: {cwd} is not a folder.")
    with reading(f"the output of `{shlex.join(words)}`", subprocess.TimeoutExpired):
        done = subprocess.run(
            words,
            cwd=cwd,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=timeout,
        )
    if done.returncode not in ok_exit:
        said = clip((done.stderr or done.stdout).decode(errors="replace").strip())
        raise ProbeError(f"`{shlex.join(words)}` exited with status {done.returncode}: {said or 'it printed nothing'}")
    return done.stdout.decode(errors="surrogateescape").removesuffix("\n")


def command_json(
    args: Words,
    *,
    cwd: str | Path | None = None,
    env: Mapping[str, str] | None = None,
    ok_exit: Collection[int] = (0,),
    timeout: float = 60,
) -> Any:
    """Run a program and parse its output as JSON: `command_json(["tofu", "output", "-json"])`."""
    text = command(args, cwd=cwd, env=env, ok_exit=ok_exit, timeout=timeout)
    with reading(f"the output of `{shlex.join(map(str, args))}` as JSON", ValueError):
        return json.loads(text)
