"""A report as one HTML page that loads nothing and runs nothing. `Markup.format` escapes every value."""

from collections.abc import Iterable, Sequence

from markupsafe import Markup

from nbgate.audit.report import TIMELINE
from nbgate.audit.report_picture import picture
from nbgate.audit.timeline import Moment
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

_STYLE = Markup("""
@page { margin: 16mm 14mm; @bottom-right { content: counter(page) " / " counter(pages); font: 8pt sans-serif } }
* { box-sizing: border-box; print-color-adjust: exact; -webkit-print-color-adjust: exact }
.plain { --ink: #57606a; --tint: #eef0f2 } .ask { --ink: #1f62cf; --tint: #e2edfd }
.good { --ink: #17753a; --tint: #e0f3e6 } .warn { --ink: #935600; --tint: #fdf0d5 }
.bad { --ink: #c0202c; --tint: #fde5e6 }
body { font: 14px/1.45 system-ui, sans-serif; color: #1c2128; background: #fff; max-width: 900px;
  margin: 32px auto; padding: 0 20px; overflow-wrap: anywhere }
header p { color: #57606a; text-transform: uppercase; letter-spacing: .08em; font-size: .8em }
h1 { font-size: 1.6em; line-height: 1.3; margin: 4px 0 14px }
h1 span { background: var(--ink); color: #fff; font-size: .62em; padding: 4px 10px; border-radius: 4px;
  vertical-align: middle; margin-right: 4px }
h2 { font-size: 1.2em; margin: 24px 0 8px; padding-bottom: 3px; border-bottom: 2px solid #1c2128 }
h3 { font-size: 1.05em; margin: 18px 0 6px; padding-bottom: 2px; border-bottom: 1px solid #c5ccd3 }
h2, h3 { break-after: avoid }
.box { background: var(--tint); border-left: 5px solid var(--ink); padding: 10px 14px; margin: 12px 0 }
.box > h2, .box > h3 { margin: 0 0 4px; border: 0; color: var(--ink) }
p { margin: 2px 0; white-space: pre-wrap }
mark { background: var(--tint); color: var(--ink); font-weight: 600; padding: 1px 5px; border-radius: 3px;
  -webkit-box-decoration-break: clone; box-decoration-break: clone }
.box mark { background: #fff }
pre { font: .86em/1.45 ui-monospace, Menlo, Consolas, monospace; white-space: pre-wrap; background: #f4f5f7;
  margin: 2px 0; padding: 4px 8px; border-radius: 3px }
pre span { display: block } pre span:not(.plain) { background: var(--tint) }
table { border-collapse: collapse; width: 100%; margin: 4px 0 }
th, td { text-align: left; vertical-align: top; padding: 1px 14px 1px 0 }
tr { break-inside: avoid }
.facts > tbody > tr > th { width: 9.5em; font-weight: 400; color: #57606a; padding-top: 3px }
.facts > tbody > tr > td { padding-right: 0 }
.list { font-size: .92em; margin: 8px 0 } .list th { color: #57606a; white-space: nowrap }
.list tr { border-bottom: 1px solid #e3e6ea } .list .short p { white-space: nowrap }
figure { margin: 8px 0 } figcaption { color: #57606a; font-size: .85em }
svg { display: block; width: 100%; font-size: 11px; break-inside: avoid }
svg g { fill: var(--ink) } svg text { fill: #1c2128 } svg .faint { fill: #57606a; font-size: 10px }
svg .rule { stroke: #e3e6ea; fill: none } svg .cut { fill: #eef0f2 }
@media print { body { font-size: 9.5pt; margin: 0; padding: 0; max-width: none } }
""")
_PAGE = Markup(
    '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">"
    '<meta name="viewport" content="width=device-width, initial-scale=1">'
    "<title>{badge}: {title}</title><style>{style}</style></head>\n"
    '<body><header><p>nbgate change report</p><h1><span class="{tone}">{badge}</span> {title}</h1></header>\n'
    "<main>{body}</main></body></html>\n"
)
_SHORT_CELL = 24  # Characters that are kept on one line: a time, a status.


def to_page(card: Card, timeline: Sequence[Moment]) -> str:
    body = Markup("\n").join(
        _section(block, 2, picture(timeline))
        if isinstance(block, Section) and block.title == TIMELINE
        else _block(block, 2)
        for block in card.blocks
    )
    return str(_PAGE.format(style=_STYLE, tone=card.tone, badge=card.badge, title=visible(card.title), body=body))


def _blocks(blocks: Iterable[Block], level: int) -> Markup:
    return Markup().join(_block(block, level) for block in blocks)


def _block(block: Block, level: int) -> Markup:
    match block:
        case Text(tone=Tone.PLAIN):
            return Markup("<p>{}</p>").format(visible(block.text))
        case Text():
            return Markup('<p><mark class="{}">{}</mark></p>').format(block.tone, visible(block.text))
        case Code():
            return Markup("<pre>\n{}</pre>").format(visible(block.text))
        case Diff():
            span = Markup('<span class="{}">{}</span>')
            lines = (span.format(DIFF_TONES.get(line[:1], Tone.PLAIN), visible(line)) for line in block.lines)
            return Markup("<pre>{}</pre>").format(Markup().join(lines))
        case Facts():
            row = Markup('<tr><th scope="row">{}</th><td>{}</td></tr>')
            rows = Markup().join(row.format(visible(label), _blocks(said, level)) for label, said in block.rows)
            return Markup('<table class="facts"><tbody>{}</tbody></table>').format(rows) if rows else Markup()
        case Table():
            return _table(block, level)
        case Grid():
            chips = (Markup('<mark class="{}">{}</mark>').format(one.tone, visible(one.text)) for one in block.cells)
            return Markup("<p>{}</p>").format(Markup(" ").join(chips))
        case Bar():
            return Markup("<p>{}</p>").format(block.caption)
        case Section():
            return _section(block, level, Markup())


def _table(table: Table, level: int) -> Markup:
    def cell(text: Text) -> Markup:
        size = "short" if len(visible(text.text)) <= _SHORT_CELL else "long"
        return Markup('<td class="{}">{}</td>').format(size, _block(text, level))

    header = Markup().join(Markup('<th scope="col">{}</th>').format(visible(name)) for name in table.header)
    rows = Markup().join(Markup("<tr>{}</tr>").format(Markup().join(map(cell, row))) for row in table.rows)
    return Markup('<table class="list"><thead><tr>{}</tr></thead><tbody>{}</tbody></table>').format(header, rows)


def _section(section: Section, level: int, figure: Markup) -> Markup:
    return Markup('<section class="{look}"><h{level}>{title}</h{level}>{figure}{body}</section>').format(
        look="open" if section.tone is Tone.PLAIN else f"box {section.tone}",
        level=level,
        title=visible(section.title),
        figure=figure,
        body=_blocks(section.blocks, level + 1),
    )
