/** Loads nbgate into a restarted kernel. Until then a new cell would run there with no guard, in the middle of a change. */

import { NotebookPanel } from "@jupyterlab/notebook";

export class GateLoader {
  private isWanted = false;
  private isSent = false; // To the kernel process that is running now.

  constructor(private readonly panel: NotebookPanel) {
    panel.sessionContext.kernelChanged.connect(() => {
      this.isWanted = this.isSent = false;
    }, panel);
    panel.sessionContext.statusChanged.connect((_, status) => {
      if (status === "restarting" || status === "autorestarting") {
        this.isSent = false;
      }
      this.send();
    }, panel);
  }

  /** Take the server's word on whether this notebook's kernel has lost nbgate. */
  want(isWanted: boolean): void {
    this.isWanted = isWanted;
    this.send();
  }

  private send(): void {
    const kernel = this.panel.sessionContext.session?.kernel;
    if (this.isWanted && !this.isSent && kernel?.status === "idle") {
      this.isSent = true;
      const load = { code: "%load_ext nbgate", silent: true, store_history: false, stop_on_error: false };
      kernel.requestExecute(load).done.catch(() => undefined);
    }
  }
}
