/** The cells that this page has sent to the kernel. Until one is answered, JupyterLab alone writes its outputs. */

import { CodeCell } from "@jupyterlab/cells";
import { NotebookPanel } from "@jupyterlab/notebook";
import { Kernel, KernelMessage } from "@jupyterlab/services";
import { Signal } from "@lumino/signaling";

const GONE: Kernel.Status[] = ["restarting", "autorestarting", "dead"];

export class Requests {
  /** Emitted when the kernel has said something that may be worth a look. */
  readonly heard = new Signal<this, void>(this);
  /** Emitted when the page runs a cell. */
  readonly sent = new Signal<this, void>(this);
  /** Cells whose answers will never come, because the kernel or the connection has gone. */
  readonly missed = new Set<string>();

  private readonly open = new Map<string, string>(); // Message ids, by cell.
  private readonly answeredAt = new Map<string, number>();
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

  /** Whether JupyterLab has had a hand on a cell's outputs since that time. */
  hasHandled(cell: string, since: number): boolean {
    return this.open.has(cell) || (this.answeredAt.get(cell) ?? -1) >= since;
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

  private giveUp(messages: string[]): void {
    this.cutOff = [];
    for (const widget of this.panel.content.widgets) {
      const id = widget.model.id;
      if (widget instanceof CodeCell && messages.includes(this.open.get(id) ?? "")) {
        this.open.delete(id);
        this.missed.add(id);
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
        this.missed.delete(cellId);
        this.sent.emit();
      }
      return;
    }
    if (KernelMessage.isStatusMsg(msg) && msg.content.execution_state === "idle") {
      for (const [cell, message] of this.open) {
        if (message === msg.parent_header.msg_id) {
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
