/** What has happened to a notebook's page since its file was read or written. */

import { isCodeCellModel } from "@jupyterlab/cells";
import { NotebookPanel } from "@jupyterlab/notebook";

const EVIDENCE = "application/vnd.nbgate.evidence+json";

interface CellChange {
  sourceChange?: unknown;
  attachmentsChange?: unknown;
  metadataChange?: Map<string, unknown>;
}

/** Whether the page shows a closing report. */
export function showsRecord(notebook: NotebookPanel): boolean {
  return [...notebook.context.model.cells].some(
    (cell) =>
      isCodeCellModel(cell) &&
      Array.from({ length: cell.outputs.length }).some((_, index) => EVIDENCE in cell.outputs.get(index).data),
  );
}

/** Call back when a cell is added, removed, edited or tagged, or its outputs change. Other metadata is not sealed. */
export function onCellChange(notebook: NotebookPanel, changed: () => void): void {
  const { cells } = notebook.context.model;
  const onEdit = (_: unknown, change: CellChange) => {
    if (change.sourceChange ?? change.attachmentsChange ?? change.metadataChange?.has("tags")) {
      changed();
    }
  };
  // Connecting twice does nothing. With the notebook as the receiver, closing it disconnects all of these.
  const watch = () => {
    for (const cell of cells) {
      cell.sharedModel.changed.connect(onEdit, notebook);
      if (isCodeCellModel(cell)) {
        cell.outputs.changed.connect(changed, notebook); // The shared model does not tell of a kernel's output.
      }
    }
  };
  cells.changed.connect(() => {
    watch();
    changed();
  }, notebook);
  watch();
}

/** Call back when the file has been saved, reloaded or renamed, or the notebook has another kernel. */
export function onFileChange(notebook: NotebookPanel, changed: () => void): void {
  notebook.context.fileChanged.connect(changed, notebook);
  notebook.context.pathChanged.connect(changed, notebook);
  notebook.sessionContext.kernelChanged.connect(changed, notebook);
}
