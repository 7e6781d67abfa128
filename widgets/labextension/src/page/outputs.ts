/** Reading a page's cells for the server, and writing the outputs that it answers with. No source is ever changed. */

import { ICellModel, ICodeCellModel, isCodeCellModel } from "@jupyterlab/cells";
import { IOutput } from "@jupyterlab/nbformat";
import { INotebookModel } from "@jupyterlab/notebook";
import { JSONExt } from "@lumino/coreutils";

import { Fill, NewReport, PageCell } from "./messages";

const EVIDENCE = "application/vnd.nbgate.evidence+json";
const WIDGET = "application/vnd.jupyter.widget-view+json";

type OutputModel = ReturnType<ICodeCellModel["outputs"]["get"]>;

export function outputsOf(cell: ICellModel): OutputModel[] {
  return isCodeCellModel(cell) ? Array.from({ length: cell.outputs.length }, (_, i) => cell.outputs.get(i)) : [];
}

/** The model id of a card's widget, or "" for any other output. */
export function widgetOf(output: OutputModel): string {
  const view = output.metadata.nbgate === "card" ? (output.data[WIDGET] as { model_id?: unknown } | null) : null;
  return typeof view?.model_id === "string" ? view.model_id : "";
}

function isReport(output: OutputModel): boolean {
  return EVIDENCE in output.data;
}

export function describe(cell: ICellModel): PageCell {
  const outputs = outputsOf(cell);
  const tags: unknown = cell.getMetadata("tags");
  return {
    id: cell.id,
    type: cell.type,
    source: cell.sharedModel.getSource().replace(/\p{Surrogate}/gu, "\ufffd"),
    tags: Array.isArray(tags) ? tags.filter((tag) => typeof tag === "string") : [],
    metadata: outputs.map((output) => output.metadata).filter((metadata) => "nbgate" in metadata),
    reports: outputs.filter(isReport).map((output) => output.toJSON()),
    widgets: outputs.map(widgetOf).filter(Boolean),
  };
}

export function codeCell(notebook: INotebookModel, id: string): ICodeCellModel | undefined {
  const cell = [...notebook.cells].find((one) => one.id === id);
  return cell && isCodeCellModel(cell) ? cell : undefined;
}

function isSame(shown: OutputModel | undefined, due: IOutput | undefined): boolean {
  return shown !== undefined && due !== undefined && JSONExt.deepEqual(shown.toJSON(), due);
}

/** Make a cell show these outputs and no others. Those that it shows already are left alone, with their widgets. */
export function fill(notebook: INotebookModel, { cell: id, outputs, count, source, trusted }: Fill): void {
  if (source !== null && !codeCell(notebook, id)) {
    notebook.sharedModel.addCell({ cell_type: "code", id, source });
  }
  const cell = codeCell(notebook, id);
  if (!cell) {
    return;
  }
  const shown = outputsOf(cell);
  const differing = shown.flatMap((output, index) => (isSame(output, outputs[index]) ? [] : [index]));
  if (!trusted) {
    if (differing.length || shown.length !== outputs.length) {
      cell.outputs.clear();
      cell.trusted = false; // Before anything is drawn: these are not the work of this page's kernel.
      cell.outputs.fromJSON(outputs);
    }
  } else if (!cell.trusted && (shown.length || outputs.length)) {
    cell.outputs.clear(); // What came from the file must have gone before the cell is trusted.
    cell.trusted = true;
    cell.outputs.fromJSON(outputs);
  } else if (differing.every((index) => canReplace(shown[index], outputs[index]))) {
    outputs.forEach((output, index) => {
      if (index >= shown.length) {
        cell.outputs.add(output);
      } else if (differing.includes(index)) {
        cell.outputs.set(index, output);
      }
    });
  } else {
    cell.outputs.fromJSON(outputs);
  }
  if (count !== null || differing.length) {
    cell.executionCount = count;
  }
}

/** Whether one output can take another's place. JupyterLab keeps a stream's text apart, so a stream cannot. */
function canReplace(shown: OutputModel | undefined, due: IOutput | undefined): boolean {
  return shown?.type === "display_data" && due?.output_type === "display_data";
}

/** Replace or remove a cell's closing report. The cell gains no trust, since its other outputs are not the ledger's. */
export function replaceReport(notebook: INotebookModel, { cell: id, output }: NewReport): void {
  const cell = codeCell(notebook, id);
  const index = cell ? outputsOf(cell).findIndex(isReport) : -1;
  if (!cell || index < 0) {
    return;
  }
  if (!output) {
    cell.outputs.fromJSON(cell.outputs.toJSON().filter((_, place) => place !== index));
  } else if (!isSame(cell.outputs.get(index), output)) {
    cell.outputs.set(index, output);
  }
}
