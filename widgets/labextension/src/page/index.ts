/** The plugin that keeps each runbook's page in step with its run. */

import { JupyterFrontEnd, JupyterFrontEndPlugin } from "@jupyterlab/application";
import { ICommandPalette, showErrorMessage } from "@jupyterlab/apputils";
import { INotebookTracker, NotebookPanel } from "@jupyterlab/notebook";

import { isRunbook, sessionSettled } from "../runbooks";
import { Refusal } from "../server";
import { Follower } from "./follower";
import { Titles } from "./titles";

const RESTORE = "nbgate:restore-outputs";

function activate(app: JupyterFrontEnd, notebooks: INotebookTracker, palette: ICommandPalette | null): void {
  const titles = new Titles();
  const followers = new WeakMap<NotebookPanel, Follower>();

  async function follow(panel: NotebookPanel): Promise<void> {
    await panel.context.ready;
    await sessionSettled(panel);
    if (!panel.isDisposed) {
      followers.set(panel, new Follower(panel, titles));
    }
  }

  notebooks.forEach((panel) => void follow(panel));
  notebooks.widgetAdded.connect((_, panel) => void follow(panel));
  app.commands.addCommand(RESTORE, {
    label: "Restore Outputs from the Ledger",
    caption: "Replace this page's outputs with those that the ledger recorded. No cell's source changes.",
    isEnabled: () => notebooks.currentWidget !== null && isRunbook(notebooks.currentWidget),
    execute: async ({ path, run }) => {
      const panel = path ? notebooks.find((one) => one.context.path === path) : notebooks.currentWidget;
      try {
        await (panel && followers.get(panel))?.restore(typeof run === "string" ? run : "");
      } catch (error) {
        const next = error instanceof Refusal ? error.next.map((way) => ` Next: ${way}.`).join("") : "";
        await showErrorMessage("No output was restored", `${error instanceof Error ? error.message : ""}${next}`);
      }
    },
  });
  palette?.addItem({ command: RESTORE, category: "nbgate" });
}

export const page: JupyterFrontEndPlugin<void> = {
  id: "nbgate:page",
  description: "Follows a run on its page: outputs after a reload, the card that waits, and each cell's state.",
  autoStart: true,
  requires: [INotebookTracker],
  optional: [ICommandPalette],
  activate,
};
