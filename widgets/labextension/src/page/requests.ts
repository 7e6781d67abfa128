/** The cells that this page has sent to the kernel. Until one is answered, JupyterLab alone writes its outputs. */

import { CodeCell } from "@jupyterlab/cells";
import { NotebookPanel } from "@jupyterlab/notebook";
import { Kernel, KernelMessage } from "@jupyterlab/services";
import { Signal } from "@lumino/signaling";

import { codeCell } from "./outputs";

const GONE: Kernel.Status[] = ["restarting", "autorestarting", "dead"];

export class Requests {
  /** Emitted when the kernel has said something that may be worth a look. */
  readonly heard = new Signal<this, void>(this);
  /** Emitted when the page runs a cell. */
  readonly sent = new Signal<this, void>(this);

  private readonly owed = new Set<string>(); // Cells whose answers were lost, or that were left alone when filled.
  private readonly open = new Map<string, string>(); // Message ids, by cell.
  private readonly answeredAt = new Map<string, number>();
  private readonly queued = new Set<string>(); // The cells whose messages the kernel has not yet taken up.
  private readonly lent = new Set<string>(); // Those of them that show an earlier message's outputs meanwhile.
  private cutOff: string[] = []; // The messages that were unanswered when the connection was lost.

  constructor(private readonly panel: NotebookPanel) {
    const session = panel.sessionContext;
    session.kernelChanged.connect((_, { oldValue, newValue }) => {
      oldValue?.anyMessage.disconnect(this.onMessage, this);
      newValue?.anyMessage.connect(this.onMessage, this);
      this.giveUp([...this.open.values()]);
    }, this);
    session.session?.kernel?.anyMessage.connect(this.onMessage, this);
    session.statusChanged.connect((_, status) => {
      if (GONE.includes(status)) {
        this.giveUp([...this.open.values()]);
      }
    }, this);
    session.connectionStatusChanged.connect((_, status) => {
      if (status !== "connected") {
        this.cutOff = [...this.open.values()];
      }
      this.heard.emit();
    }, this);
  }

  /** The cells that should be filled from the ledger now. */
  get missed(): string[] {
    return [...this.owed].filter((cell) => !this.open.has(cell));
  }

  noteAsked(missed: string[]): void {
    missed.forEach((cell) => this.owed.delete(cell));
  }

  /** Have a cell filled from the ledger once it has been answered. */
  owe(cell: string): void {
    this.owed.add(cell);
  }

  /** Whether JupyterLab has had a hand on a cell's outputs since that time. */
  hasHandled(cell: string, since: number): boolean {
    return this.open.has(cell) || (this.answeredAt.get(cell) ?? -1) >= since;
  }

  /**
   * Whether a cell may show the outputs of the message that the kernel is at work on, until its own has its turn.
   *
   * Run All during a wait queues the waiting cell again, and JupyterLab clears its card.
   */
  lend(cell: string, running: string): boolean {
    if (!this.queued.has(cell) || this.open.get(cell) === running) {
      return false;
    }
    this.lent.add(cell);
    return true;
  }

  /** Stop listening for answers that may have been lost with the connection, so that the ledger's are taken. */
  giveUpCutOff(): void {
    if (this.cutOff.length) {
      this.giveUp(this.cutOff);
    }
  }

  dispose(): void {
    Signal.clearData(this);
  }

  /** Take the outputs of the cells that sent these messages from the server, and no longer from the kernel. */
  giveUp(messages: string[]): void {
    this.cutOff = [];
    for (const widget of this.panel.content.widgets) {
      const id = widget.model.id;
      if (widget instanceof CodeCell && messages.includes(this.open.get(id) ?? "")) {
        this.open.delete(id);
        this.queued.delete(id);
        this.lent.delete(id);
        this.owed.add(id);
        (widget.outputArea.future as Kernel.IShellFuture | undefined)?.dispose();
      }
    }
    this.heard.emit();
  }

  private readonly onMessage = (_: unknown, { msg, direction }: Kernel.IAnyMessageArgs): void => {
    const { cellId } = msg.metadata;
    if (direction === "send") {
      if (msg.header.msg_type === "execute_request" && typeof cellId === "string") {
        this.open.set(cellId, msg.header.msg_id);
        this.queued.add(cellId);
        this.owed.delete(cellId);
        this.sent.emit();
      }
      return;
    }
    for (const [cell, message] of this.open) {
      if ("msg_id" in msg.parent_header && message === msg.parent_header.msg_id) {
        this.queued.delete(cell);
        if (this.lent.delete(cell)) {
          codeCell(this.panel.context.model, cell)?.outputs.clear();
        }
        if (KernelMessage.isStatusMsg(msg) && msg.content.execution_state === "idle") {
          this.open.delete(cell);
          this.answeredAt.set(cell, performance.now());
        }
      }
    }
    if ("msg_type" in msg.parent_header && msg.parent_header.msg_type === "execute_request") {
      this.heard.emit();
    }
  };
}
