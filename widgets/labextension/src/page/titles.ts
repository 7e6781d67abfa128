/** Says in a notebook's tab, and in the browser's title, that its run waits or has failed. */

import { NotebookPanel } from "@jupyterlab/notebook";

import { Notice } from "./messages";

export class Titles {
  private readonly notices = new Map<NotebookPanel, Notice>();
  private prefix = "";

  constructor() {
    // The application writes the title anew whenever its workspace or its document changes.
    const observer = new MutationObserver(() => {
      this.update();
    });
    observer.observe(document.head, { childList: true, subtree: true, characterData: true });
  }

  set(panel: NotebookPanel, notice: Notice | null): void {
    const before = this.notices.get(panel);
    if (before?.text === notice?.text) {
      return;
    }
    const others = Object.entries(panel.title.dataset).filter(([key]) => !key.startsWith("nbgate-"));
    const own = notice && { "nbgate-notice": notice.text, "nbgate-tone": notice.tone };
    panel.title.dataset = { ...Object.fromEntries(others), ...own };
    if (notice) {
      this.notices.set(panel, notice);
    } else {
      this.notices.delete(panel);
    }
    this.update();
  }

  private update(): void {
    const words = new Set([...this.notices.values()].map((notice) => notice.text));
    const bare = document.title.startsWith(this.prefix) ? document.title.slice(this.prefix.length) : document.title;
    this.prefix = words.size ? `[${[...words].join(", ")}] ` : "";
    if (document.title !== (this.prefix + bare).trim()) {
      document.title = this.prefix + bare;
    }
  }
}
