/**
 * Fetches a live card's widget again, if the page has failed to get it.
 *
 * After a reload ipywidgets asks the kernel for all widgets, and waits four seconds. Then it sends another kind of
 * request, which queues behind every cell, so a card that waits would say "Loading widget..." for ever.
 */

import { CodeCell } from "@jupyterlab/cells";
import { INotebookModel, NotebookPanel } from "@jupyterlab/notebook";
import { Panel, Widget } from "@lumino/widgets";

import { outputsOf, widgetOf } from "./outputs";

const PATIENCE_MS = 5000;

interface Manager {
  restoreWidgets?(notebook: INotebookModel, from: { loadKernel: boolean; loadNotebook: boolean }): Promise<void>;
}

/** ipywidgets offers no public way to a notebook's manager, so each of these names may be missing. */
interface Renderer extends Widget {
  _manager?: { promise?: Promise<Manager> } | null;
  renderModel?(output: unknown): Promise<void>;
}

export class Revival {
  private missingSince = Infinity;

  constructor(private readonly panel: NotebookPanel) {}

  /** Call it now and then, while the kernel can answer. */
  async look(dead: Record<string, string>): Promise<void> {
    const missing = this.undrawn(dead);
    this.missingSince = missing.length ? Math.min(this.missingSince, performance.now()) : Infinity;
    if (performance.now() - this.missingSince < PATIENCE_MS) {
      return;
    }
    this.missingSince = Infinity;
    const manager = await missing[0]?.renderer._manager?.promise;
    await manager?.restoreWidgets?.(this.panel.context.model, { loadKernel: true, loadNotebook: false });
    for (const { renderer, output } of this.undrawn(dead)) {
      // One that is still loading draws itself now. One that has given up has this class.
      if (renderer.hasClass("jupyter-widgets")) {
        renderer.removeClass("jupyter-widgets");
        await renderer.renderModel?.(output);
      }
    }
  }

  private undrawn(dead: Record<string, string>): { renderer: Renderer; output: unknown }[] {
    return this.panel.content.widgets.flatMap((cell) =>
      outputsOf(cell.model).flatMap((output, index) => {
        const item = cell instanceof CodeCell && widgetOf(output) ? cell.outputArea.widgets[index] : null;
        const renderer = item instanceof Panel ? item.widgets.find((child) => "_manager" in child) : null;
        const isEmpty = renderer instanceof Panel && !renderer.widgets.length && !renderer.isHidden;
        return isEmpty && !dead[widgetOf(output)] ? [{ renderer: renderer as Renderer, output }] : [];
      }),
    );
  }
}
