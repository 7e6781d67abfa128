"""The reader for runbooks written in jupytext's Markdown."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import yaml

from nbgate.core.errors import BadInput
from nbgate.core.limits import LIMITS
from nbgate.core.runbook.headers import MAGICS
from nbgate.core.runbook.notebook import PARAMETERS_TAG, PYTHON_KERNEL, Notebook, parse_notebook
from nbgate.core.runbook.yamltext import parse_yaml, settle

_HEADER = rf"%%(?:{'|'.join(MAGICS)})(?!\S)"
_CELL_START = re.compile(rf"\s*({_HEADER}|%%(?:bash|sh)(?!\S)|%load_ext\b|!(?=[\w./~{{$]))")
_FENCE = re.compile(r"(?P<indent>(?:[ \t>]|[-*+] |[0-9]+[.)] )*)(?P<marks>`{3,}(?!.*`)|~{3,})\s*(?P<info>.*?)\s*")
_REGION = re.compile(r"<!--\s*#(region|markdown|md|raw).*-->\s*")
_MEANT_TO_RUN = re.compile(r"\{?\.?(i?python[23]?|py3?|code-cell)\b(?!-).*", re.IGNORECASE)
# jupytext would take these for line ends, so noncharacters stand in for them while it reads.
_BREAKS, _STAND_INS = "\v\f\x1c\x1d\x1e\x85\u2028\u2029", "".join(map(chr, range(0xFDD0, 0xFDD8)))


@dataclass(frozen=True)
class _Fence:
    """A fenced block of the Markdown text."""

    line: int
    prefix: str  # The indent and the marks.
    info: str
    body: str

    @property
    def language(self) -> str:
        return next(iter(self.info.split()), "")


def parse_markdown(text: str) -> Notebook:
    """Parse Markdown into a notebook, as jupytext reads it.

    Raises BadInput, also for anything that looks like a cell and would not run as one.
    """
    if not text.strip():
        raise BadInput("it is empty")
    lines = text.translate(str.maketrans(_BREAKS, _STAND_INS)).split("\n")
    start, front_matter, kernel = _front_matter(lines)
    fences = [fence for fence in _fences(lines, start) if _is_cell(fence)]
    if len(fences) > LIMITS.cells:
        raise BadInput(f"it has {len(fences):,} code cells, and the limit is {LIMITS.cells:,}")
    for fence in fences:
        if fence.language in ("yaml", "yml"):
            lines[fence.line - 1] = lines[fence.line - 1].replace(fence.language, "python", 1)
    body = re.sub(r"\A\s*\n", "", "\n".join(lines[start:]).rstrip())
    try:
        cells = import_module("jupytext").reads(f"{front_matter}\n\n{body}\n", "md:markdown").cells
    except Exception as error:  # jupytext and nbformat have no common error for bad input.
        raise BadInput(f"jupytext cannot read it ({str(error).partition(chr(10))[0]})") from None
    _require_cell_per_fence(fences, [cell.source for cell in cells if cell.cell_type != "markdown"])
    for cell in cells:
        cell.source = cell.source.translate(str.maketrans(_STAND_INS, _BREAKS))
        cell.pop("id", None)  # A random one.
    return parse_notebook({"nbformat": 4, "cells": cells, "metadata": {"kernelspec": kernel}})


def _front_matter(lines: list[str]) -> tuple[int, str, dict[str, str]]:
    """Return the index of the first line after the front matter, the front matter for jupytext, and its kernel."""
    first = next(index for index, line in enumerate(lines) if line.strip())
    end, text = -1, ""
    if lines[first].strip() == "---":
        end = next((i for i in range(first + 1, len(lines)) if lines[i].rstrip() == "---"), -1)
        if end < 0:
            raise BadInput(f"the front matter that opens on line {first + 1} is not closed. End it with a line of ---")
        text = "".join(line.rstrip() + "\n" for line in lines[first + 1 : end])
    try:
        whole = _as_mapping(parse_yaml("\n" * (first + 1) + text), "the text between the --- lines")
        jupyter = _as_mapping(whole.get("jupyter"), "jupyter")
        options = _as_mapping(jupyter.get("jupytext", whole.get("jupytext")), "jupytext")
        style = _as_mapping(options.pop("text_representation", None), "text_representation").get(
            "format_name", "markdown"
        )
        named = _as_mapping(jupyter.get("kernelspec", whole.get("kernelspec")), "kernelspec")
        if not all(isinstance(value, str) for key, value in named.items() if key in PYTHON_KERNEL):
            raise BadInput("the kernelspec's name, display_name and language must be text")
        if style != "markdown":
            raise BadInput(f"the format is {style}. Convert the file with `jupytext --to md:markdown`")
        kept = {key: settle(options[key]) for key in ("comment_magics", "split_at_heading") if key in options}
    except BadInput as error:
        raise BadInput(f"in its front matter, {error}") from None
    kernel = {key: str(named[key]) for key in PYTHON_KERNEL if key in named}
    defaults = {"name": "python3", "display_name": kernel.get("name", "Python 3")}
    kernel = (defaults | kernel) if kernel else PYTHON_KERNEL
    # Left to itself, jupytext takes the commonest fence for the notebook's language.
    section = yaml.safe_dump({"jupyter": {"jupytext": kept | {"main_language": "python"}}})
    others = re.sub(r"(?m)^jupyter\s*:.*\n(?:(?:[ \t].*)?\n)*", "", text).lstrip("\n")
    return end + 1, f"---\n{others}{section}---", dict(kernel)


def _as_mapping(value: Any, name: str) -> dict[str, Any]:
    if value and not isinstance(value, dict):
        raise BadInput(f"{name} must be lines of `key: value`")
    return value or {}


def _fences(lines: list[str], start: int) -> Iterator[_Fence]:
    """Yield the fenced blocks, as a reviewer sees them. A `<!-- #region -->` is prose, whatever it holds."""
    numbered = enumerate(lines[start:], start + 1)
    for number, line in numbered:
        if region := _REGION.fullmatch(line):
            if not any(re.fullmatch(rf"<!--\s*#end{region[1]}\s*-->\s*", later) for _, later in numbered):
                raise BadInput(f"the block on line {number} is not closed. End it with <!-- #end{region[1]} -->")
        elif fence := _FENCE.fullmatch(line):
            marks, body = fence["marks"], []
            depth = len(fence["indent"]) + 3
            closing = re.compile(rf"[ \t>]{{0,{depth}}}{marks}{marks[0]}*\s*")
            for _, later in numbered:
                if closing.fullmatch(later):
                    break
                body.append(later)
            else:
                raise BadInput(f"the fence on line {number} is not closed. End it with a line of {marks}")
            yield _Fence(line=number, prefix=fence["indent"] + marks, info=fence["info"], body="\n".join(body))
        elif header := re.match(rf"\s*({_HEADER}|%%(bash|sh)\s*$|%load_ext\s+nbgate\s*$|![\w./~-]+ \S)", line):
            raise BadInput(
                f"`{header[1].split()[0]}` on line {number} stands in prose and would not run. "
                "Put it in a ```python fence, or in backticks if it is prose"
            )


def _is_cell(fence: _Fence) -> bool:
    """Return whether the fence is a Python or shell cell. Raises BadInput if it only looks like one."""
    if ".noeval" in fence.info.split():
        return False
    plain, start = not fence.prefix.strip("`"), _CELL_START.match(fence.body.lstrip("> "))
    tagged = PARAMETERS_TAG in re.findall(r"[\w-]+", fence.info)
    if plain and fence.language in ("yaml", "yml") and start and start[1] == "%%runbook":
        return True
    if plain and fence.language in ("bash", "sh") and not (start or tagged):
        return True
    if plain and fence.language == "python":
        if tagged and not re.search(rf"""\btags"?\s*[=:]\s*\[[^]]*["']{PARAMETERS_TAG}["'][^]]*\]""", fence.info):
            raise BadInput(f'the tag on line {fence.line} cannot be read. Write ```python tags=["{PARAMETERS_TAG}"]')
        return True
    if tagged or _MEANT_TO_RUN.fullmatch(fence.info) or (start and (start[1] != "!" or fence.language != "yaml")):
        raise BadInput(
            f"the fence on line {fence.line} looks like a cell and would not run as one. Open it with ```python "
            "at the start of the line, or add .noeval after its language if it is only an example"
        )
    return False


def _require_cell_per_fence(fences: list[_Fence], sources: list[str]) -> None:
    """Check that jupytext made one whole cell of each fence, and that its header is not commented out."""

    def comparable(source: str) -> str:
        # jupytext may add a %%bash line, and uncomment magics.
        return re.sub(r"[#\s]", "", re.sub(r"\A(?:\s*(?:# )?%%(?:bash|sh)\b.*)+", "", source))

    remaining = iter(sources)
    for fence in fences:
        wanted = comparable(fence.body)
        source = next((one for one in remaining if comparable(one) == wanted), None)
        if source is None:
            raise BadInput(
                f"jupytext does not read the fence on line {fence.line} as one cell. "
                "Look for an unclosed triple quote in it, or a stray fence in or above it"
            )
        if hidden := re.match(rf"\s*#\s*({_HEADER}|%%(bash|sh)(?!\S))", source):
            raise BadInput(f"{hidden[1]} is commented out in the fence on line {fence.line}. Remove the #")
