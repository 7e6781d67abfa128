"""A card as HTML that keeps its looks in an untrusted notebook, in light and dark themes.

An untrusted notebook loses `<style>` and `var(--jp-*)`, so every style is inline. Text inherits its
colour and backgrounds are translucent, which suits both themes. No set of hues reads well on both white and black, so
highlighted code brings its own background. `_fill` escapes every value.
"""

import itertools
from collections.abc import Iterable, Sequence
from functools import lru_cache

from markupsafe import Markup, escape

from nbgate_widgets.card import (
    DIFF_TONES,
    Bar,
    Block,
    Card,
    Code,
    Diff,
    Facts,
    Grid,
    Section,
    Table,
    Text,
    Tone,
    visible,
)
from nbgate_widgets.highlight import Syntax, pieces

_RGB = {
    Tone.PLAIN: "110,118,129",
    Tone.ASK: "31,111,235",
    Tone.GOOD: "26,137,65",
    Tone.WARN: "184,108,0",
    Tone.BAD: "215,45,55",
}
_WRAP = "white-space:pre-wrap;word-break:break-word"
_CELL_STYLE = "text-align:left;vertical-align:top;border:none;padding:1px 10px 1px 0;max-width:none;line-height:1.35"
_LONGEST_UNWRAPPED = 24
_ROW_STYLE = "background-color:transparent"
_TABLE_STYLE = "margin:2px 0;border:none;border-collapse:collapse;font-size:inherit;color:inherit;table-layout:auto"
_FIXED_WIDTH = f"{_WRAP};font-family:Menlo,Consolas,monospace;font-size:12px;line-height:1.35;border-radius:3px"
_SHADED = "color:inherit;background-color:rgba(128,128,128,0.12)"
_CODE_STYLE = f"{_FIXED_WIDTH};margin:1px 0;padding:2px 6px;{_SHADED}"
_ENTRY_STYLE = f"{_FIXED_WIDTH};display:inline-block;margin:1px 4px 1px 0;padding:0 6px;{_SHADED}"
_SOURCE_STYLE = f"{_FIXED_WIDTH};margin:1px 0;padding:2px 6px;color:#e6edf3;background-color:#252b36"
_SYNTAX_COLOURS = {
    Syntax.MAGIC: "#aab6c4",
    Syntax.COMMENT: "#8fd3d3",
    Syntax.KEYWORD: "#ff9ecb",
    Syntax.STRING: "#9be09b",
    Syntax.VALUE: "#ffc580",
    Syntax.FUNCTION: "#8cc8ff",
}
_LABEL_STYLE = "opacity:0.75"
_SUMMARY_STYLE = "cursor:pointer;display:list-item"

_Row = tuple[str, tuple[Block, ...]]


def _fill(template: str, *values: str, **named: str) -> Markup:
    """Put escaped values into a template. It gives what `Markup.format` gives, in a third of the time."""
    return Markup(template.format(*map(escape, values), **{name: escape(one) for name, one in named.items()}))


def _tint(tone: Tone, strength: float) -> str:
    """Return the CSS for a translucent background in the tone's colour."""
    return f"background-color:rgba({_RGB[tone]},{strength})"


def to_html(card: Card) -> str:
    """Render a card as HTML, with all its text escaped."""
    return str(
        _fill(
            # The two ignore classes keep MathJax from reading `$a ... $b` as a formula.
            '<div class="nbgate-card tex2jax_ignore mathjax_ignore" style="border:1px solid rgba({rgb},0.5);'
            "border-left:5px solid rgb({rgb});border-radius:4px;margin:2px 0;max-width:1000px;"
            'font-size:13px;line-height:1.35"><div style="padding:4px 10px;{tint}">'
            '<span style="background-color:rgb({rgb});color:white;font-weight:bold;font-size:11px;'
            'padding:2px 7px;border-radius:3px;margin-right:6px">{badge}</span> <b>{title}</b></div>{body}</div>',
            rgb=_RGB[card.tone],
            tint=_tint(card.tone, 0.12),
            badge=visible(card.badge),
            title=visible(card.title),
            body=_fill('<div style="padding:3px 10px">{}</div>', _blocks(card.blocks)) if card.blocks else "",
        )
    )


def _blocks(blocks: Iterable[Block]) -> Markup:
    return Markup().join(map(_block, blocks))


@lru_cache(maxsize=512)  # A card is drawn again as it changes, and most of it stays as it was.
def _block(block: Block) -> Markup:
    match block:
        case Text():
            return _text(block)
        case Code():
            return _code(block)
        case Diff():
            return _fill('<pre style="{}">{}</pre>', _CODE_STYLE, Markup().join(map(_diff_line, block.lines)))
        case Facts():
            return _facts(block)
        case Table():
            header = Markup().join(_cell(_fill("<b>{}</b>", visible(name))) for name in block.header)
            return _table([header, *(Markup().join(map(_table_cell, row)) for row in block.rows)], "")
        case Grid():
            width = min(max(len(cell.text) for cell in block.cells), 40) + 0.5
            style = f"display:inline-block;min-width:{width}ch;margin:1px;padding:0 4px;border-radius:3px"
            chip = '<span style="{};{}">{}</span>'
            chips = Markup().join(_fill(chip, style, _tint(one.tone, 0.22), visible(one.text)) for one in block.cells)
            frame = "font-family:Menlo,Consolas,monospace;font-size:11px;margin:2px 0"
            return _fill('<div style="{}">{}</div>', frame, chips)
        case Bar():
            return _fill(
                '<div style="height:8px;margin:4px 0;border-radius:4px;{}" title="{}">'
                '<div style="height:8px;width:{}%;border-radius:4px;{}"></div></div>',
                _tint(Tone.PLAIN, 0.25),
                block.caption,
                f"{100 * block.done / block.total:.1f}",
                _tint(Tone.GOOD, 1),
            )
        case Section():
            style = "margin-top:3px;padding-top:3px;border-top:1px solid rgba(128,128,128,0.35)"
            if block.tone is not Tone.PLAIN:
                style = f"margin:4px 0;padding:3px 8px;border-radius:3px;{_tint(block.tone, 0.14)}"
                style += f";border:1px solid rgb({_RGB[block.tone]})"
            if block.folded:
                return _fold(style, block.title, _blocks(block.blocks))
            return _fill('<div style="{}"><b>{}</b>{}</div>', style, visible(block.title), _blocks(block.blocks))


def _fold(style: str, title: str, content: Markup) -> Markup:
    frame = '<details style="{}"><summary style="{}">{}</summary>{}</details>'
    return _fill(frame, style, _SUMMARY_STYLE, visible(title), content)


def _code(code: Code) -> Markup:
    if code.is_list:
        entries = (_fill('<span style="{}">{}</span>', _ENTRY_STYLE, visible(one)) for one in code.text.split("\n"))
        return _fill("<div>{}</div>", Markup(" ").join(entries))
    if not code.language:
        return _fill('<pre style="{}">{}</pre>', _CODE_STYLE, visible(code.text))
    return _fill('<pre style="{}">{}</pre>', _SOURCE_STYLE, Markup().join(itertools.starmap(_piece, pieces(code))))


def _piece(text: str, syntax: Syntax) -> Markup:
    if syntax is Syntax.PLAIN:
        return escape(visible(text))
    return _fill('<span style="color:{}">{}</span>', _SYNTAX_COLOURS[syntax], visible(text))


def _facts(facts: Facts) -> Markup:
    """Render the rows that stay in view, and below them a fold that names the others."""
    shown = _rows([row for row in facts.rows if row[0] not in facts.folded], facts.short)
    if not (tucked := [row for row in facts.rows if row[0] in facts.folded]):
        return shown
    return shown + _fold("", " · ".join(label for label, _ in tucked), _rows(tucked, facts.short))


def _rows(rows: Sequence[_Row], short: Sequence[str]) -> Markup:
    lines = []
    for is_short, group in itertools.groupby(rows, lambda row: row[0] in short):
        if is_short:
            (label, blocks), *others = group
            lines.append(_row(label, _side_by_side(blocks, others)))
        else:
            lines += [_row(label, _blocks(blocks)) for label, blocks in group]
    return _table(lines, "width:100%") if lines else Markup()


def _row(label: str, content: Markup) -> Markup:
    return _fill('<td style="{};width:84px;{}">{}</td>', _CELL_STYLE, _LABEL_STYLE, visible(label)) + _cell(content)


def _side_by_side(first: Sequence[Block], others: Sequence[_Row]) -> Markup:
    """Render one row's blocks, and then other rows with their labels, on as few lines as they need."""

    def box(content: Markup, gap: int) -> Markup:
        style = f"display:inline-block;vertical-align:top;margin-right:{gap}px"
        return _fill('<div style="{}">{}</div>', style, content)

    def boxes(blocks: Sequence[Block]) -> Markup:
        return Markup().join(box(_block(block), 6) for block in blocks)

    def labelled(label: str, blocks: Sequence[Block]) -> Markup:
        return box(_fill('<div style="{};margin:1px 0">{}</div>', _LABEL_STYLE, visible(label)), 6) + boxes(blocks)

    return Markup().join(box(one, 10) for one in (boxes(first), *itertools.starmap(labelled, others)))


def _text(text: Text, wrap: str = _WRAP) -> Markup:
    inner = escape(visible(text.text))
    if text.tone is not Tone.PLAIN:
        style = f"{_tint(text.tone, 0.2)};padding:1px 5px;border-radius:3px"
        inner = _fill('<span style="{}">{}</span>', style, inner)
    return _fill('<div style="{};margin:1px 0">{}</div>', wrap, inner)


def _diff_line(line: str) -> Markup:
    tone = DIFF_TONES.get(line[:1])
    style = f"display:block;{_tint(tone, 0.2)}" if tone else "display:block"
    return _fill('<span style="{}">{}\n</span>', style, visible(line))


@lru_cache(maxsize=512)
def _table_cell(text: Text) -> Markup:
    """Render a table's cell, without wrapping if its text is short.

    A narrow pane would otherwise squeeze a short column until its words break.
    """
    return _cell(_text(text, "white-space:pre" if len(text.text) <= _LONGEST_UNWRAPPED else _WRAP))


def _cell(content: Markup) -> Markup:
    return _fill('<td style="{}">{}</td>', _CELL_STYLE, content)


def _table(rows: list[Markup], style: str) -> Markup:
    body = Markup().join(_fill('<tr style="{}">{}</tr>', _ROW_STYLE, row) for row in rows)
    return _fill('<table style="{};{}"><tbody>{}</tbody></table>', _TABLE_STYLE, style, body)
