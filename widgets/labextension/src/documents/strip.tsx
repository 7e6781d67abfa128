/** A line above a notebook's cells, which stays in view while they scroll. */

import { NotebookPanel } from "@jupyterlab/notebook";
import { ReactWidget } from "@jupyterlab/ui-components";
import React from "react";

import { Refusal } from "../server";

export type Tone = "plain" | "good" | "warn" | "bad";

export class Strip extends ReactWidget {
  private content: React.ReactElement | null = null;
  // The notebook's header places its children by their least height, so that has to follow what they show.
  private readonly observer = new ResizeObserver(([entry]) => {
    this.node.style.minHeight = `${Math.ceil(entry?.contentRect.height ?? 0)}px`;
    this.parent?.fit();
  });

  constructor(notebook: NotebookPanel) {
    super();
    notebook.contentHeader.addWidget(this);
  }

  /** Show this, or with null take no room. */
  draw(content: React.ReactElement | null): void {
    this.content = content;
    this.update();
  }

  override dispose(): void {
    this.observer.disconnect();
    super.dispose();
  }

  protected render(): React.ReactElement {
    return <div ref={this.observe}>{this.content}</div>;
  }

  private readonly observe = (node: HTMLElement | null) => {
    if (node) {
      this.observer.observe(node);
    }
  };
}

interface BarProps {
  name: string;
  tone: Tone;
  head: React.ReactNode;
  /** What stands for the details while they are hidden, after the news and before the text. */
  gist?: React.ReactNode;
  news?: React.ReactNode;
  /** It is cut to one line, and Details shows all of it. */
  text: React.ReactNode;
  details?: React.ReactNode;
  buttons?: React.ReactNode;
}

export function Bar({ name, tone, head, news, gist, text, details, buttons }: BarProps): React.ReactElement {
  const [isOpen, setOpen] = React.useState(false);
  const toggle = () => {
    setOpen(!isOpen);
  };
  return (
    <div className={`nbgate-bar nbgate-bar-${name}`} data-tone={tone} data-open={isOpen} role="status">
      <div className="nbgate-bar-line">
        {head}
        <span className="nbgate-bar-text">
          {news && <b>{news} </b>}
          {!isOpen && gist}
          {text}
        </span>
        {buttons}
        <button aria-expanded={isOpen} onClick={toggle}>
          {isOpen ? "Less" : "Details"}
        </button>
      </div>
      {isOpen && details && <ul className="nbgate-bar-details">{details}</ul>}
    </div>
  );
}

/** Select a cell, and scroll to it. */
export function goToCell(notebook: NotebookPanel, index: number): void {
  if (notebook.content.widgets[index]) {
    notebook.content.activeCellIndex = index;
    notebook.content.deselectAll();
    notebook.content.activate();
    void notebook.content.scrollToItem(index, "start");
  }
}

/** Say why a call failed. */
export function explain(error: unknown): string {
  if (error instanceof Refusal) {
    return [error.message, ...error.next.map((way) => `Next: ${way}`)].join("\n");
  }
  return "nbgate's part of the Jupyter server does not answer.";
}
