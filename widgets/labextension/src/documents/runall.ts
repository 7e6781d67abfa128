/** Stock Run All, for a toolbar button such as the tour's. Jupyter's own is disabled while another pane has the focus. */

import { JupyterFrontEndPlugin } from "@jupyterlab/application";
import { INotebookTracker } from "@jupyterlab/notebook";

import { sessionSettled } from "../runbooks";

export const runAll: JupyterFrontEndPlugin<void> = {
  id: "nbgate:run-all",
  description: "Runs all cells of the notebook that had the focus last.",
  autoStart: true,
  requires: [INotebookTracker],
  activate: (app, notebooks: INotebookTracker) => {
    app.commands.addCommand("nbgate:run-all", {
      label: "Run all",
      execute: async () => {
        const notebook = notebooks.currentWidget;
        if (notebook?.isVisible) {
          await sessionSettled(notebook);
          await app.commands.execute("notebook:run-all-cells", { widgetId: notebook.id });
        }
      },
    });
  },
};
