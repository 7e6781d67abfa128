/**
 * Keeps the record in a notebook's file as soon as a cell changes, which is before any save can overwrite it.
 *
 * The kernel does the same when it opens a run. This also covers an edit, Clear Outputs, and a kernel that never starts.
 */

import { NotebookPanel } from "@jupyterlab/notebook";
import React from "react";

import { call, placeOf } from "../server";
import { onCellChange, showsRecord } from "./changes";
import { Commands, CopyButton } from "./copy";
import { Bar, explain, Strip } from "./strip";

export class KeptRecord {
  private readonly strip: Strip;
  private isDue: boolean; // The file has a record, and the page has not changed since it was read or written.
  private where = "";

  constructor(
    private readonly notebook: NotebookPanel,
    private readonly commands: Commands,
  ) {
    this.strip = new Strip(notebook);
    this.isDue = showsRecord(notebook);
    onCellChange(notebook, () => {
      if (this.isDue) {
        this.isDue = false;
        void this.keep();
      }
    });
    notebook.context.fileChanged.connect(() => {
      this.isDue = showsRecord(notebook);
    }, notebook);
  }

  private async keep(): Promise<void> {
    try {
      const { text, is_own } = await call<{ text: string; is_own: boolean }>("file/keep", placeOf(this.notebook));
      // While the page goes on showing a run of this home, as after a note, its record is no earlier one.
      if (text && text !== this.where && !(is_own && showsRecord(this.notebook))) {
        this.where = text;
        const copy = <CopyButton notebook={this.notebook} commands={this.commands} />;
        this.show("plain", "KEPT", text, copy);
      }
    } catch (error) {
      const again = <button onClick={() => void this.keep()}>Try again</button>;
      this.where = "";
      this.show("bad", "NOT KEPT", `A save would overwrite this file's record. ${explain(error)}`, again);
    }
  }

  private show(tone: "plain" | "bad", badge: string, text: string, button: React.ReactElement): void {
    const dismiss = () => {
      this.strip.draw(null);
    };
    const buttons = (
      <>
        {button}
        <button onClick={dismiss}>Dismiss</button>
      </>
    );
    const head = <span className="nbgate-bar-badge">{badge}</span>;
    this.strip.draw(<Bar name="kept" tone={tone} head={head} text={text} buttons={buttons} />);
  }
}
