/** Which notebooks concern nbgate. For any other, the extension shows nothing and asks the server nothing. */

import { NotebookPanel } from "@jupyterlab/notebook";

export function isRunbook(notebook: NotebookPanel): boolean {
  const cells = notebook.model?.sharedModel.cells ?? [];
  return cells.some((cell) => cell.cell_type === "code" && /^\s*%%runbook\b/.test(cell.getSource()));
}
