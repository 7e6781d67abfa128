/** Brings a card into view, once, at a moment when the person is neither scrolling nor typing. */

import { CodeCell } from "@jupyterlab/cells";
import { NotebookPanel } from "@jupyterlab/notebook";

import { Target } from "./messages";
import { outputsOf, widgetOf } from "./outputs";

const QUIET_MS = 4000; // After a person's last scroll or key.
const LOOK_MS = 100;
const STEADY_LOOKS = 20; // Widgets are drawn late, and cells above change their height as they come into view.
const MOST_MOVES = 100;
const MARGIN = 8;

interface Span {
  top: number;
  bottom: number;
}

export class Scroller {
  private target: Target | null = null;
  private timer = 0;
  private busyAt = -Infinity;
  private isShown = false;
  private moves = 0;
  private steady = 0;
  private readonly listening = new AbortController();

  constructor(private readonly panel: NotebookPanel) {
    const options = { capture: true, passive: true, signal: this.listening.signal };
    const notebook = panel.content.node;
    for (const type of ["wheel", "touchmove", "keydown", "pointerdown", "pointermove"]) {
      notebook.addEventListener(type, this.onActivity, options);
    }
    for (const type of ["wheel", "keydown", "pointerdown"]) {
      document.addEventListener(type, this.letGo, options);
    }
    document.addEventListener("click", this.onClick, options);
  }

  /** Note that the person has set something off, and is now waiting for it. */
  expect(): void {
    this.busyAt = -Infinity;
  }

  show(target: Target): void {
    this.forget();
    this.target = target;
    this.moves = this.steady = 0;
    this.isShown = false;
    this.timer = window.setInterval(() => {
      this.look(target);
    }, LOOK_MS);
  }

  /** Give up a card that has not been shown yet, and waits no longer. */
  forgetWait(): void {
    if (this.target?.waits) {
      this.forget();
    }
  }

  dispose(): void {
    this.forget();
    this.listening.abort();
  }

  private forget(): void {
    window.clearInterval(this.timer);
    this.target = null;
  }

  private readonly onActivity = (event: Event): void => {
    if (event instanceof KeyboardEvent && event.key === "Enter" && isInside(event, ".nbgate-panel input")) {
      this.expect();
    } else if (!(event instanceof PointerEvent) || event.buttons) {
      this.busyAt = performance.now();
      this.letGo();
    }
  };

  /** Leave a card that has been shown. The person may be going elsewhere, as by the table of contents. */
  private readonly letGo = (): void => {
    if (this.isShown) {
      this.forget();
    }
  };

  private readonly onClick = (event: Event): void => {
    if (isInside(event, "button")) {
      this.expect();
    }
  };

  private look(target: Target): void {
    const notebook = this.panel.content;
    if (!notebook.isVisible) {
      return;
    }
    const index = notebook.widgets.findIndex((one) => one.model.id === target.cell);
    const cell = notebook.widgets[index];
    if (!(cell instanceof CodeCell) || this.moves > MOST_MOVES || this.steady > STEADY_LOOKS) {
      this.forget();
      return;
    }
    const frame = notebook.outerNode.getBoundingClientRect();
    const span = spanOf(cell, target, frame.height - 2 * MARGIN);
    if (performance.now() - this.busyAt < QUIET_MS) {
      if (span && span.bottom > frame.top && span.top < frame.bottom) {
        this.forget(); // They have found it themselves.
      }
      return;
    }
    if (!span) {
      this.moves += 1;
      cell.outputHidden = false;
      notebook.scrollToItem(index, "end").catch(() => undefined);
      return;
    }
    this.isShown = true;
    const distance = distanceTo(span, frame);
    if (Math.abs(distance) > 1) {
      [this.moves, this.steady] = [this.moves + 1, 0];
      notebook.outerNode.scrollTop += distance;
    } else if (!target.waits || cell.node.querySelector(".nbgate-panel .nbgate-card")) {
      this.steady += 1;
    }
  }
}

function isInside(event: Event, selector: string): boolean {
  return event.target instanceof Element && event.target.closest(selector) !== null;
}

/** Where the outputs that matter are: the card that waits, or all from the error on. Null if they are not drawn. */
function spanOf(cell: CodeCell, target: Target, room: number): Span | null {
  const outputs = outputsOf(cell.model);
  const matters = outputs.map((output) => (target.waits ? Boolean(widgetOf(output)) : output.type === "error"));
  const first = matters.includes(true) ? matters.lastIndexOf(true) : outputs.length - 1;
  const nodes = cell.outputArea.widgets.slice(Math.min(first, cell.outputArea.widgets.length - 1)).map((w) => w.node);
  const boxes = nodes.map((node) => node.getBoundingClientRect());
  const [head, tail] = [boxes[0], boxes.at(-1)];
  if (!head || !tail || !head.width) {
    return null;
  }
  const buttons = nodes.flatMap((node) => [...node.querySelectorAll(".nbgate-panel button")]);
  const lowest = Math.max(...buttons.map((button) => button.getBoundingClientRect().bottom));
  // After a long traceback, the card below it says what failed, and has the buttons.
  const top = boxes.find((box) => lowest - box.top <= room && box.top < lowest)?.top ?? head.top;
  return { top, bottom: Math.min(tail.bottom, top + room) };
}

/** How far to scroll so that the span is in the frame. */
function distanceTo(span: Span, frame: DOMRect): number {
  if (span.top < frame.top) {
    return span.top - frame.top - MARGIN;
  }
  return span.bottom > frame.bottom ? span.bottom - frame.bottom + MARGIN : 0;
}
