"""The register as one HTML page that needs no other file, runs no script, and prints on A4 or Letter."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from markupsafe import Markup

from nbgate.audit import charts
from nbgate.audit.register import Register
from nbgate.audit.rows import Flag, Row
from nbgate.core.model.records import Disposition, Route, RunKind
from nbgate.core.run.grants import DENIED, RequestStatus
from nbgate.core.values.text import count
from nbgate_widgets.card import Tone, visible

_TURNED_DOWN = "not granted"
_OUTCOMES = {
    Disposition.APPLIED: "#1a8941",
    Disposition.ROLLED_BACK: "#1f6feb",
    Disposition.PARTLY_APPLIED: "#d72d37",
    Disposition.ABANDONED: "#e3a008",
    _TURNED_DOWN: "#57606a",
    Disposition.NOT_STARTED: "#c4ccd4",
}
_MOST_RUNBOOKS = 7
_REASON_CHARS = 240
_GRAVE = (Flag.UNRESOLVED, Flag.FAILED_VERIFICATION, Flag.UNVERIFIED_RECORD)
_STYLE = Markup("""
@page { size: landscape; margin: 12mm;
  @bottom-right { content: "Change register, page " counter(page) " of " counter(pages); font: 8pt sans-serif } }
* { box-sizing: border-box; print-color-adjust: exact; -webkit-print-color-adjust: exact }
body { font: 14px/1.4 system-ui, sans-serif; color: #1f2328; background: white; max-width: 1280px;
  margin: 0 auto; padding: 24px; overflow-wrap: anywhere }
h1 { font-size: 1.8em; margin: 0 }
h2 { font-size: 1.2em; margin: 1.3em 0 .4em; break-after: avoid }
small, .about, .legend { color: #57606a }
small { display: block; font-size: .88em }
code { font: .9em ui-monospace, Menlo, Consolas, monospace }
.about { margin: .2em 0 .9em } .about span { margin-right: 1.8em }
.plain { --tone: #57606a; --tint: #eff2f5 } .good { --tone: #146c33; --tint: #e3f5e8 }
.warn { --tone: #855000; --tint: #fdf2d6 } .bad { --tone: #b3222b; --tint: #fde7e8 }
.banner { border-left: 5px solid var(--tone); background: var(--tint); padding: .55em .9em; margin: .5em 0 }
.tag { color: var(--tone); background: var(--tint); font-size: .85em; font-weight: 600; padding: 0 .45em;
  border-radius: 3px; display: inline-block; margin: 0 2px 2px 0 }
.tiles, .charts { display: flex; flex-wrap: wrap; gap: 10px; margin: 10px 0; break-inside: avoid }
.tiles div, figure { border: 1px solid #d8dee4; border-radius: 6px; padding: .55em .9em; margin: 0 }
.tiles div { flex: 1 1 110px } .tiles b { display: block; font-size: 1.8em; line-height: 1.2 }
figure { flex: 31 1 220px } figure:first-child { flex: 45 1 308px } figcaption { font-weight: 600 }
svg { width: 100%; display: block; font-size: 11px; fill: #424a53; margin-top: 4px }
.legend { margin: 0; break-before: avoid } .legend span { margin-right: 1.3em; white-space: nowrap }
.legend i { display: inline-block; width: .8em; height: .8em; margin-right: .35em }
table { border-collapse: collapse; width: 100%; table-layout: fixed } tr { break-inside: avoid }
th, td { text-align: left; vertical-align: top; padding: .45em .8em .45em 0; border-bottom: 1px solid #d8dee4 }
th { border-bottom: 2px solid #57606a }
@media screen { .wide { overflow-x: auto } table { min-width: 1000px } }
@media print { body { font-size: 8.5pt; padding: 0 1px; max-width: none } }
""")
_PAGE = Markup(
    '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">"
    '<meta name="viewport" content="width=device-width, initial-scale=1">'
    "<title>Change register</title><style>{}</style></head><body><h1>Change register</h1>\n{}\n</body></html>\n"
)


def _fill(template: str, *values: object) -> Markup:
    """Every value is escaped and made visible, unless it is markup of ours."""
    return Markup(template).format(*(one if isinstance(one, Markup) else visible(str(one)) for one in values))


def _all(parts: Iterable[Markup]) -> Markup:
    return Markup("\n").join(parts)


def _tag(text: str, tone: Tone) -> Markup:
    return _fill('<span class="tag {}">{}</span>', tone, text)


def _lines(first: object, *small: object) -> Markup:
    return _fill("{}{}", first, _all(_fill("<small>{}</small>", one) for one in small if one))


def _minute(moment: datetime | None) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%d %H:%M") if moment else ""


def _table(title: str, widths: dict[str, int], rows: Sequence[Sequence[object]]) -> Markup:
    head = _all(_fill('<th style="width:{}%">{}</th>', width, name) for name, width in widths.items())
    body = _all(_fill("<tr>{}</tr>", _all(_fill("<td>{}</td>", cell) for cell in row)) for row in rows)
    table = '<h2>{}</h2><div class="wide"><table><thead><tr>{}</tr></thead><tbody>{}</tbody></table></div>'
    return _fill(table, title, head, body) if rows else Markup()


def _outcome(row: Row) -> str:
    return _TURNED_DOWN if row.disposition == Disposition.NOT_STARTED and row.decision in DENIED else row.disposition


def _banners(register: Register) -> Markup:
    banner, checked = '<div class="banner {}">{}</div>', register.completeness
    if checked:
        text = _lines(_fill("<b>{}</b>", checked.summary), f"Ledger {checked.ledger}", *checked.notes)
        banners = [_fill(banner, Tone.BAD if checked.gaps else Tone.GOOD, text)]
    else:
        banners = [_fill(banner, Tone.PLAIN, "Completeness was not checked against a signed chain head.")]
    if register.doubted:
        text = _fill("<b>{} did not verify.</b>", count(len(register.doubted), "record"))
        banners.append(_fill(banner, Tone.BAD, text))
    return _all(banners)


def _tiles(runs: list[Row]) -> Markup:
    outcomes = Counter(map(_outcome, runs))
    numbers = {"runs": len(runs), **{name: outcomes[name] for name in _OUTCOMES}}
    numbers["with exceptions"] = sum(bool(row.exceptions) for row in runs)
    tiles = (_fill("<div><b>{}</b>{}</div>", f"{number:,}", name) for name, number in numbers.items())
    return _fill('<div class="tiles">{}</div>', _all(tiles))


def _charts(runs: list[Row]) -> Markup:
    busiest = [name for name, _ in Counter(row.runbook for row in runs).most_common()]
    named = busiest if len(busiest) <= _MOST_RUNBOOKS else busiest[: _MOST_RUNBOOKS - 1]
    by_runbook = defaultdict(Counter[str], {name: Counter[str]() for name in named})
    for row in runs:
        by_runbook[row.runbook if row.runbook in named else "all others"][_outcome(row)] += 1
    flags = [
        flag for flag in Flag if flag not in (Flag.UNVERIFIED_RECORD, Flag.REHEARSAL)
    ]  # Those have a banner of their own.
    by_flag = {str(flag): Counter(_outcome(row) for row in runs if flag in row.exceptions) for flag in flags}
    days = [(row.opened.astimezone(UTC).date(), _outcome(row)) for row in runs if row.opened]
    figures = [
        charts.over_time(days, _OUTCOMES),
        ("By runbook", charts.bars("Runs by runbook", by_runbook, _OUTCOMES)),
        ("Exceptions", charts.bars("Runs by exception", by_flag, _OUTCOMES)),
    ]
    return _fill(
        '<div class="charts">{}</div><p class="legend">{}</p>',
        _all(_fill("<figure><figcaption>{}</figcaption>{}</figure>", *figure) for figure in figures),
        _all(_fill('<span><i style="background:{}"></i>{}</span>', hue, name) for name, hue in _OUTCOMES.items()),
    )


def _run_cells(row: Row) -> list[object]:
    tones = {Route.DONE.value: Tone.GOOD, Route.BLOCKED.value: Tone.BAD, Route.AWAITING_APPROVAL.value: Tone.PLAIN}
    decided = [_lines(name, _minute(at)) for name, at in zip(row.approvers, row.approved_at, strict=True)]
    if row.decision in DENIED:
        decided.append(_lines(_fill("{} {}", _tag(row.decision, Tone.BAD), row.denied_by), _minute(row.denied_at)))
    elif decided and row.decision != RequestStatus.APPROVED:
        decided.append(_tag(f"now {row.decision}", Tone.PLAIN))
    reason = row.reason[:_REASON_CHARS] + "…" * bool(row.reason[_REASON_CHARS:])
    linked = f"{row.kind} of {row.parent}" if row.kind != RunKind.RUN else ""
    return [
        _lines(_fill("<code>{}</code>", row.run), _minute(row.opened)),
        _lines(_fill("<b>{}</b>", row.title), f"{row.runbook}, {row.risk} risk", linked),
        row.ticket or "none",
        _lines(row.requester, row.on_behalf_of and f"for {row.on_behalf_of}"),
        _all(decided) or row.decision or "not asked",
        _lines(_fill("{} {}", _tag(row.status, tones.get(row.status, Tone.WARN)), row.disposition), reason),
        _all(_tag(flag, Tone.BAD if flag in _GRAVE else Tone.WARN) for flag in row.exceptions),
    ]


def to_html(register: Register) -> bytes:
    runs, gaps = register.runs, register.completeness.gaps if register.completeness else []
    widths = {"Run, opened (UTC)": 14, "Change": 19, "Ticket": 9, "Requester": 9, "Approval (UTC)": 12}
    sections = [
        _fill('<p class="about">{}</p>', _all(_fill("<span><b>{}</b> {}</span>", *fact) for fact in register.facts)),
        _banners(register),
        _tiles(runs),
        _charts(runs) if runs else Markup("<p>No run matches.</p>"),
        _table(
            "Gaps",
            {"Run": 14, "Gap": 12, "Detail": 74},
            [(_fill("<code>{}</code>", gap.run), _tag(gap.kind, Tone.BAD), gap.text) for gap in gaps],
        ),
        _table(
            "Records that did not verify",
            {"Run that it names": 14, "Verdict": 12, "Detail": 74},
            [
                (_fill("<code>{}</code>", row.run), _tag(row.evidence, Tone.BAD), _lines(row.file, row.problem))
                for row in register.doubted
            ],
        ),
        _table("Runs", widths | {"Outcome": 25, "Exceptions": 12}, [_run_cells(row) for row in runs]),
    ]
    return _PAGE.format(_STYLE, _all(sections)).encode()
