/** Which notebooks concern nbgate, and when they are ready. For any other, the extension shows nothing. */

import { NotebookPanel } from "@jupyterlab/notebook";

const KERNEL_CHOSEN_MS = 3000;

export function isRunbook(notebook: NotebookPanel): boolean {
  const cells = notebook.model?.sharedModel.cells ?? [];
  return cells.some((cell) => cell.cell_type === "code" && /^\s*%%runbook\b/.test(cell.getSource()));
}

/** Wait until a notebook has its kernel, or is left with none. If no kernel is chosen, its session is never ready. */
export async function sessionSettled({ sessionContext }: NotebookPanel): Promise<void> {
  const later = new Promise((resolve) => window.setTimeout(resolve, KERNEL_CHOSEN_MS));
  await Promise.race([
    sessionContext.ready,
    later.then(() => (sessionContext.hasNoKernel ? null : sessionContext.ready)),
  ]);
}
