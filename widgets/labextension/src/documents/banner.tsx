/** The banner with `verify`'s verdict on the saved file. */

import { NotebookPanel } from "@jupyterlab/notebook";
import { Poll } from "@lumino/polling";
import React from "react";

import { prose } from "../prose";
import { isRunbook } from "../runbooks";
import { call, placeOf } from "../server";
import { onCellChange, onFileChange, showsRecord } from "./changes";
import { Commands, CopyButton } from "./copy";
import { Bar, explain, goToCell, Strip, Tone } from "./strip";

const RESTORE = "nbgate:restore-outputs";
const SECONDS = 1000;
const changed = new WeakSet(); // The documents whose cells have changed since they were saved, for a new view.

/** As in `nbgate.server.documents.verdict`. */
interface Line {
  text: string;
  cell: number | null;
  cell_id: string | null;
}

interface Verdict {
  verdict: string;
  tone: Tone;
  text: string;
  news: string;
  status: string;
  run: string;
  findings: Line[];
  notes: Line[];
  offers_copy: boolean;
  offers_restore: boolean;
  offers_save: boolean;
}

export class Banner {
  private readonly strip: Strip;
  private readonly poll: Poll;
  private verdict: Verdict | null = null;
  private trouble = "";
  private hasChanged: boolean;
  private isRecord: boolean; // A forger may have removed the contract.
  private asked = 0;

  constructor(
    private readonly notebook: NotebookPanel,
    private readonly commands: Commands,
  ) {
    this.strip = new Strip(notebook);
    this.isRecord = showsRecord(notebook);
    this.hasChanged = changed.has(notebook.context);
    // Saves are followed at once. This is for what others do: a sign-off, a rollback, a file that is replaced.
    this.poll = new Poll({
      name: "nbgate:banner",
      factory: () => (notebook.isVisible ? this.ask() : Promise.resolve()),
      frequency: { interval: 5 * SECONDS, backoff: false },
      standby: "when-hidden",
    });
    notebook.disposed.connect(() => {
      this.poll.dispose();
    });
    onFileChange(notebook, () => void this.ask());
    onCellChange(notebook, () => {
      this.setChanged(true);
    });
    notebook.context.model.stateChanged.connect((model, change) => {
      if (change.name === "dirty" && !model.dirty) {
        this.setChanged(false);
      }
    }, notebook);
    notebook.sessionContext.statusChanged.connect((_, status) => {
      if (status === "idle") {
        void this.poll.schedule({ interval: SECONDS / 2 }); // A run may have begun or ended.
      }
    }, notebook);
    void this.ask();
  }

  private setChanged(hasChanged: boolean): void {
    if (hasChanged !== this.hasChanged) {
      this.hasChanged = hasChanged;
      changed[hasChanged ? "add" : "delete"](this.notebook.context);
      this.draw();
    }
  }

  private async ask(): Promise<void> {
    const turn = ++this.asked;
    let [verdict, trouble] = [this.verdict, ""];
    try {
      const concernsUs = this.isRecord || isRunbook(this.notebook);
      verdict = concernsUs ? await call<Verdict | null>("file/verdict", placeOf(this.notebook)) : null;
    } catch (error) {
      trouble = explain(error);
    }
    if (turn === this.asked && !this.notebook.isDisposed) {
      [this.verdict, this.trouble] = [verdict, trouble];
      this.isRecord = verdict !== null || (this.isRecord && trouble !== "");
      this.draw();
    }
  }

  private draw(): void {
    const { verdict, trouble, hasChanged } = this;
    if (trouble && this.isRecord) {
      this.strip.draw(<Bar name="verdict" tone="plain" head={head("NOT CHECKED")} text={trouble} />);
    } else if (verdict) {
      const [first] = verdict.findings;
      const unsaved = hasChanged && verdict.tone !== "plain" ? "The page has changed since it was saved." : "";
      const gist = first && (
        <>
          {this.line(first)}
          {first.text.endsWith(".") ? " " : ". "}
          {verdict.findings.length > 1 && "Details has more findings. "}
        </>
      );
      const lines = [...verdict.findings, ...verdict.notes];
      this.strip.draw(
        <Bar
          name="verdict"
          tone={hasChanged && verdict.tone === "good" ? "plain" : verdict.tone}
          head={head(verdict.verdict, verdict.status)}
          news={`${verdict.news} ${unsaved}`.trim()}
          gist={gist}
          text={verdict.text}
          details={lines.length > 0 && lines.map((line, index) => <li key={index}>{this.line(line)}</li>)}
          buttons={this.buttons(verdict)}
        />,
      );
    } else {
      this.strip.draw(null);
    }
  }

  private line({ text, cell, cell_id }: Line): React.ReactNode {
    const go = () => {
      const byId = this.notebook.content.widgets.findIndex((one) => one.model.id === cell_id);
      goToCell(this.notebook, byId >= 0 ? byId : Math.min(cell ?? 1, this.notebook.content.widgets.length) - 1);
    };
    return (
      <>
        {cell && (
          <button className="nbgate-bar-link" onClick={go}>
            cell {cell}
          </button>
        )}
        {prose(cell ? `: ${text}` : text)}
      </>
    );
  }

  private buttons(verdict: Verdict): React.ReactNode {
    const { notebook, commands } = this;
    const saves = verdict.offers_save && this.hasChanged;
    const restore = () => {
      notebook.activate();
      void commands.execute(RESTORE, { path: notebook.context.path, run: verdict.run });
    };
    return (
      <>
        {saves && <button onClick={() => void notebook.context.save()}>Save</button>}
        {verdict.offers_restore && !saves && commands.hasCommand(RESTORE) && (
          <button onClick={restore}>Restore outputs</button>
        )}
        {verdict.offers_copy && !this.hasChanged && <CopyButton notebook={notebook} commands={commands} />}
      </>
    );
  }
}

/** An authentic record has a status, and that bears the colour: a failed run must not read as a success. */
function head(verdict: string, status = ""): React.ReactElement {
  return (
    <>
      <span className="nbgate-bar-about">Saved file</span>
      <span className={status ? "nbgate-bar-outline" : "nbgate-bar-badge"}>{verdict}</span>
      {status && <span className="nbgate-bar-about">Run</span>}
      {status && <span className="nbgate-bar-badge">{status}</span>}
    </>
  );
}
