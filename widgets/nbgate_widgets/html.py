"""A card as HTML that keeps its looks in an untrusted notebook, in light and dark themes.

An untrusted notebook loses `<style>` and `var(--jp-*)`, so every style is inline. Text inherits its
colour and backgrounds are translucent, which suits both themes. `_fill` escapes every value.
"""

from collections.abc import Iterable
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

_RGB = {
    Tone.PLAIN: "110,118,129",
    Tone.ASK: "31,111,235",
    Tone.GOOD: "26,137,65",
    Tone.WARN: "184,108,0",
    Tone.BAD: "215,45,55",
}
_WRAP = "white-space:pre-wrap;word-break:break-word"
_CELL_STYLE = "text-align:left;vertical-align:top;border:none;padding:2px 12px 2px 0;max-width:none;line-height:1.45"
_LONGEST_UNWRAPPED = 24
_ROW_STYLE = "background-color:transparent"
_TABLE_STYLE = "margin:2px 0;border:none;border-collapse:collapse;font-size:inherit;color:inherit;table-layout:auto"
_CODE_STYLE = (
    f"{_WRAP};font-family:Menlo,Consolas,monospace;font-size:12px;line-height:1.45;color:inherit;"
    "margin:1px 0;padding:3px 8px;border-radius:3px;background-color:rgba(128,128,128,0.12)"
)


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
            'font-size:13px;line-height:1.45"><div style="padding:5px 10px;{tint}">'
            '<span style="background-color:rgb({rgb});color:white;font-weight:bold;font-size:11px;'
            'padding:2px 7px;border-radius:3px;margin-right:6px">{badge}</span> <b>{title}</b></div>{body}</div>',
            rgb=_RGB[card.tone],
            tint=_tint(card.tone, 0.12),
            badge=visible(card.badge),
            title=visible(card.title),
            body=_fill('<div style="padding:5px 10px">{}</div>', _blocks(card.blocks)) if card.blocks else "",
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
            return _fill('<pre style="{}">{}</pre>', _CODE_STYLE, visible(block.text))
        case Diff():
            return _fill('<pre style="{}">{}</pre>', _CODE_STYLE, Markup().join(map(_diff_line, block.lines)))
        case Facts():
            label = '<td style="{};width:104px;opacity:0.75">{}</td>'
            rows = [_fill(label, _CELL_STYLE, visible(name)) + _cell(_blocks(blocks)) for name, blocks in block.rows]
            return _table(rows, "width:100%")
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
            style = "margin-top:6px;padding-top:5px;border-top:1px solid rgba(128,128,128,0.35)"
            if block.tone is not Tone.PLAIN:
                style = f"margin:5px 0;padding:5px 8px;border-radius:3px;{_tint(block.tone, 0.14)}"
                style += f";border:1px solid rgb({_RGB[block.tone]})"
            frame = '<div style="{}"><b>{}</b>{}</div>'
            if block.folded:
                frame = '<details style="{}"><summary style="cursor:pointer">{}</summary>{}</details>'
            return _fill(frame, style, visible(block.title), _blocks(block.blocks))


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
