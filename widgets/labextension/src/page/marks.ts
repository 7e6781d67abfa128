/** Labels on cells, and cards that have lost their kernel. Nothing here is written into the notebook. */

import { CodeCell } from "@jupyterlab/cells";
import { NotebookPanel } from "@jupyterlab/notebook";
import { Panel } from "@lumino/widgets";

import { Label } from "./messages";
import { outputsOf, widgetOf } from "./outputs";

const DEAD = "nbgate-dead";

export function showLabels(panel: NotebookPanel, labels: Label[]): void {
  const byCell = new Map(labels.map((label) => [label.cell, label]));
  for (const { model, node } of panel.content.widgets) {
    const label = byCell.get(model.id);
    const values = {
      role: label?.role,
      state: label?.state,
      tone: label?.tone,
    };
    // A cell that is out of sight may have no header yet, so the header inherits its text.
    const text = label ? JSON.stringify([label.role, label.state].filter(Boolean).join(" · ")) : "";
    if (node.style.getPropertyValue("--nbgate-label") !== text) {
      node.style.setProperty("--nbgate-label", text);
    }
    for (const [key, value] of Object.entries(values)) {
      const name = `data-nbgate-${key}`;
      if (!value) {
        node.removeAttribute(name);
      } else if (node.getAttribute(name) !== value) {
        node.setAttribute(name, value);
      }
    }
  }
}

/** Show a dead card's own HTML, with no buttons, in the place of its widget. The output is sealed, so it stays. */
export function showDeadCards(panel: NotebookPanel, dead: Record<string, string>): void {
  for (const cell of panel.content.widgets) {
    if (!(cell instanceof CodeCell)) {
      continue;
    }
    outputsOf(cell.model).forEach((output, index) => {
      const [item, model] = [cell.outputArea.widgets[index], widgetOf(output)];
      if (!(item instanceof Panel)) {
        return;
      }
      const [note, drawn] = [dead[model], item.widgets.find((child) => child.hasClass(DEAD))];
      if (drawn && (!note || drawn.node.dataset.model !== model)) {
        drawn.dispose();
      }
      item.toggleClass("nbgate-has-dead", Boolean(note));
      if (note && (!drawn || drawn.isDisposed)) {
        const html = panel.content.rendermime.createRenderer("text/html");
        const still = new Panel();
        still.addClass(DEAD);
        Object.assign(still.node.dataset, { model, note });
        still.addWidget(html);
        item.addWidget(still);
        void html.renderModel(output);
      }
    });
  }
}
