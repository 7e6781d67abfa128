/** What has happened to a notebook's page since its file was read or written. */

import { isCodeCellModel } from "@jupyterlab/cells";
import { NotebookPanel } from "@jupyterlab/notebook";

const EVIDENCE = "application/vnd.nbgate.evidence+json";

/** Whether the page shows a closing report. */
export function showsRecord(notebook: NotebookPanel): boolean {
  return [...notebook.context.model.cells].some(
    (cell) =>
      isCodeCellModel(cell) &&
      Array.from({ length: cell.outputs.length }).some((_, index) => EVIDENCE in cell.outputs.get(index).data),
  );
}

/** Call back when a cell is added, removed or edited, or its outputs change. A kernel's start changes only metadata. */
export function onCellChange(notebook: NotebookPanel, changed: () => void): void {
  const shared = notebook.context.model.sharedModel;
  const inCell = (_: unknown, change: { sourceChange?: unknown; outputsChange?: unknown }) => {
    if (change.sourceChange ?? change.outputsChange) {
      changed();
    }
  };
  // Connecting twice does nothing. With the notebook as the receiver, closing it disconnects all of these.
  const watch = () => {
    for (const cell of shared.cells) {
      cell.changed.connect(inCell, notebook);
    }
  };
  shared.changed.connect((_, change) => {
    if (change.cellsChange) {
      watch();
      changed();
    }
  }, notebook);
  watch();
}

/** Call back when the file has been saved, reloaded or renamed, or the notebook has another kernel. */
export function onFileChange(notebook: NotebookPanel, changed: () => void): void {
  notebook.context.fileChanged.connect(changed, notebook);
  notebook.context.pathChanged.connect(changed, notebook);
  notebook.sessionContext.kernelChanged.connect(changed, notebook);
}
