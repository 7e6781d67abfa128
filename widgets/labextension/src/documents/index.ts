/** What concerns a notebook's file: lint's findings, the verdict on its record, and new runbooks. */

import { JupyterFrontEndPlugin } from "@jupyterlab/application";
import { INotebookTracker, NotebookPanel } from "@jupyterlab/notebook";

import { Banner } from "./banner";
import { KeptRecord } from "./kept";
import { Lint } from "./lint";
import { newRunbook } from "./new";
import { runAll } from "./runall";

const savedFile: JupyterFrontEndPlugin<void> = {
  id: "nbgate:saved-file",
  description: "Shows lint's findings and verify's verdict on the saved file, and keeps its record.",
  autoStart: true,
  requires: [INotebookTracker],
  activate: (app, notebooks: INotebookTracker) => {
    const attach = async (notebook: NotebookPanel) => {
      await notebook.context.ready;
      if (!notebook.isDisposed) {
        new Banner(notebook, app.commands);
        new KeptRecord(notebook, app.commands);
        new Lint(notebook);
      }
    };
    notebooks.forEach((notebook) => void attach(notebook));
    notebooks.widgetAdded.connect((_, notebook) => void attach(notebook));
  },
};

export const documentPlugins = [savedFile, newRunbook, runAll];
