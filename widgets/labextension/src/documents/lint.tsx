/** Lint's findings on the saved file: each under its cell's code, and a line at the top. Nothing is put in the model. */

import { Cell } from "@jupyterlab/cells";
import { NotebookPanel } from "@jupyterlab/notebook";
import { Debouncer } from "@lumino/polling";
import { PanelLayout, Widget } from "@lumino/widgets";
import React from "react";

import { prose, splitAtCode } from "../prose";
import { isRunbook } from "../runbooks";
import { call, placeOf } from "../server";
import { onFileChange } from "./changes";
import { Bar, explain, goToCell, Strip } from "./strip";

const OUTDATED = "Edited since. Save to check again.";

/** As in `nbgate.server.documents.findings`. */
interface SavedCell {
  id: string | null;
  type: string;
  source: string;
  tags: string[];
}

interface Finding {
  index: number | null;
  kind: "error" | "notice";
  text: string;
}

interface Linted {
  summary: string;
  findings: Finding[];
  cells: SavedCell[];
}

export class Lint {
  private readonly strip: Strip;
  private linted: Linted | null = null;
  private trouble = "";
  private ids: (string | undefined)[] = []; // For each saved cell, that of the page's cell.
  private notes: Widget[] = [];
  private drawn = "";
  private asked = 0;

  constructor(private readonly notebook: NotebookPanel) {
    this.strip = new Strip(notebook);
    const redraw = new Debouncer(() => {
      this.draw();
    }, 100);
    notebook.disposed.connect(() => {
      redraw.dispose();
    });
    notebook.context.model.contentChanged.connect(() => {
      if (this.linted?.findings.length) {
        redraw.invoke().catch(() => undefined); // The notebook was closed meanwhile.
      }
    }, notebook);
    notebook.context.model.cells.changed.connect(() => (this.drawn = ""), notebook); // A moved cell is a new widget.
    onFileChange(notebook, () => void this.ask());
    void this.ask();
  }

  private async ask(): Promise<void> {
    const turn = ++this.asked;
    let [linted, trouble]: [Linted | null, string] = [null, ""];
    try {
      linted = isRunbook(this.notebook) ? await call<Linted>("file/lint", placeOf(this.notebook)) : null;
    } catch (error) {
      trouble = explain(error);
    }
    if (turn === this.asked && !this.notebook.isDisposed) {
      const cells = this.cells();
      // A file of an older format has no ids, and the page makes its own.
      const idOf = ({ id, source }: SavedCell, index: number) =>
        cells.find((cell) => cell.id === id)?.id ?? (cells[index]?.source === source ? cells[index].id : undefined);
      this.ids = linted?.cells.map(idOf) ?? [];
      [this.linted, this.trouble, this.drawn] = [linted, trouble, ""];
      this.draw();
    }
  }

  private cells(): (SavedCell & { id: string })[] {
    return this.notebook.context.model.sharedModel.cells.map((cell) => ({
      id: cell.getId(),
      type: cell.cell_type,
      source: cell.getSource().replace(/\r\n?/g, "\n"),
      tags: (cell.getMetadata("tags") as string[] | undefined) ?? [],
    }));
  }

  private draw(): void {
    const { linted, trouble } = this;
    // An edit in one cell can mend a finding in another, so any edit of code outdates them all.
    const isOutdated = linted !== null && linted.cells.length > 0 && code(linted.cells) !== code(this.cells());
    if (this.drawn === String(isOutdated)) {
      return;
    }
    this.drawn = String(isOutdated);
    for (const note of this.notes.splice(0)) {
      note.dispose();
    }
    if (linted?.findings.length) {
      this.drawFindings(linted, isOutdated);
    } else {
      this.strip.draw(trouble ? <Bar name="lint" tone="plain" head={head("NOT CHECKED")} text={trouble} /> : null);
    }
  }

  private indexOf({ index }: Finding): number {
    const id = index === null ? undefined : this.ids[index];
    return this.notebook.content.widgets.findIndex((cell) => cell.model.id === id);
  }

  private drawFindings({ summary, findings }: Linted, isOutdated: boolean): void {
    const atCells = new Map<Cell, Finding[]>();
    const elsewhere: Finding[] = [];
    for (const finding of findings) {
      const cell = this.notebook.content.widgets[this.indexOf(finding)];
      if (cell) {
        atCells.set(cell, [...(atCells.get(cell) ?? []), finding]);
      } else {
        elsewhere.push(finding);
      }
    }
    atCells.forEach((own, cell) => void this.addNote(cell, own, isOutdated));
    const placed = findings.filter((finding) => !elsewhere.includes(finding));
    const links = [...atCells.values()].flatMap((own) => own.slice(0, 1));
    const text = (
      <>
        {prose(elsewhere.map(({ kind, text }) => `${label(kind)}: ${text} `).join(""))}
        {links.map((finding, key) => (
          <React.Fragment key={key}>{this.link(finding)} </React.Fragment>
        ))}
      </>
    );
    const details = placed.map((finding, key) => (
      <li key={key}>
        {this.link(finding)}: {label(finding.kind)}: {prose(finding.text)}
      </li>
    ));
    const tone = findings.some(({ kind }) => kind === "error") ? "bad" : "warn";
    this.strip.draw(
      <Bar
        name="lint"
        tone={isOutdated ? "plain" : tone}
        head={head(summary)}
        news={isOutdated && OUTDATED}
        text={text}
        details={details.length > 0 && details}
      />,
    );
  }

  private link(finding: Finding): React.ReactElement {
    const go = () => {
      goToCell(this.notebook, this.indexOf(finding));
    };
    return (
      <button className="nbgate-bar-link" onClick={go}>
        cell {this.indexOf(finding) + 1}
      </button>
    );
  }

  private async addNote(cell: Cell, findings: Finding[], isOutdated: boolean): Promise<void> {
    const note = new Widget();
    note.addClass("nbgate-findings");
    for (const { kind, text } of findings) {
      const [line, name] = [document.createElement("div"), document.createElement("b")];
      name.textContent = isOutdated ? `${label(kind)} at the last save: ` : `${label(kind)}: `;
      line.className = "nbgate-finding";
      line.dataset.kind = isOutdated ? "outdated" : kind;
      const asCode = (textContent: string) => Object.assign(document.createElement("code"), { textContent });
      line.append(name, ...splitAtCode(text).map((part, index) => (index % 2 ? asCode(part) : part)));
      note.node.append(line);
    }
    this.notes.push(note);
    await cell.ready; // A cell that is far out of view has no editor yet.
    if (!note.isDisposed && !cell.isDisposed) {
      const layout = cell.layout as PanelLayout;
      layout.insertWidget(layout.widgets.findIndex((part) => part.hasClass("jp-Cell-inputWrapper")) + 1, note);
    }
  }
}

function code(cells: SavedCell[]): string {
  const counted = cells.filter((cell) => cell.source.trim());
  return JSON.stringify(counted.map(({ type, source, tags }) => [type, source, tags]));
}

function label(kind: Finding["kind"]): string {
  return kind === "error" ? "Error" : "Notice";
}

function head(summary: string): React.ReactElement {
  return (
    <>
      <span className="nbgate-bar-about">Lint</span>
      <span className="nbgate-bar-badge">{summary}</span>
    </>
  );
}
