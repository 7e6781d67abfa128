/** New Runbook, in the launcher and the palette. It is `nbgate new`. Its schema puts it in the File > New menu. */

import { JupyterFrontEnd, JupyterFrontEndPlugin } from "@jupyterlab/application";
import { Dialog, ICommandPalette, showDialog, showErrorMessage } from "@jupyterlab/apputils";
import { IDefaultFileBrowser } from "@jupyterlab/filebrowser";
import { ILauncher } from "@jupyterlab/launcher";
import { Widget } from "@lumino/widgets";

import { icon, iconUrl } from "../icon";
import { call, Refusal } from "../server";
import { explain } from "./strip";

const COMMAND = "nbgate:new-runbook";

interface Wanted {
  name: string;
  shipped: string;
}

class Form extends Widget {
  private readonly name = document.createElement("input");
  private readonly shipped = document.createElement("select");

  constructor(titles: Record<string, string>, wanted: Wanted, problem: string) {
    super();
    this.addClass("nbgate-new");
    this.shipped.add(new Option("Blank: a small example to write over", ""));
    for (const [name, title] of Object.entries(titles)) {
      this.shipped.add(new Option(`${name}: ${title}`, name));
    }
    [this.name.value, this.shipped.value] = [wanted.name, wanted.shipped];
    this.shipped.onchange = () => (this.name.placeholder = this.shipped.value);
    this.name.placeholder = wanted.shipped;
    this.addField("Name", this.name);
    this.addField("Start from", this.shipped);
    if (problem) {
      this.node.append(Object.assign(document.createElement("p"), { textContent: problem, role: "alert" }));
    }
  }

  getValue(): Wanted {
    return { name: this.name.value, shipped: this.shipped.value };
  }

  private addField(text: string, field: HTMLElement): void {
    field.id = `nbgate-new-${field.localName}`;
    this.node.append(Object.assign(document.createElement("label"), { textContent: text, htmlFor: field.id }), field);
  }
}

/** Ask until a runbook is written, and return its path. It is null if the person gives up. */
async function create(folder: string): Promise<string | null> {
  const titles = await call<Record<string, string>>("file/library", { path: folder });
  let [wanted, problem] = [{ name: "", shipped: "" }, ""];
  for (;;) {
    const { value } = await showDialog<Wanted>({
      title: "New Runbook",
      body: new Form(titles, wanted, problem),
      buttons: [Dialog.cancelButton(), Dialog.okButton({ label: "Create" })],
      focusNodeSelector: "input",
    });
    if (!value) {
      return null;
    }
    try {
      return await call<string>("file/new", { path: folder }, value);
    } catch (error) {
      if (!(error instanceof Refusal)) {
        throw error;
      }
      [wanted, problem] = [value, error.message];
    }
  }
}

export const newRunbook: JupyterFrontEndPlugin<void> = {
  id: "nbgate:new-runbook",
  description: "Writes a new runbook, blank or from the library.",
  autoStart: true,
  optional: [IDefaultFileBrowser, ILauncher, ICommandPalette],
  activate: (
    app: JupyterFrontEnd,
    browser: IDefaultFileBrowser | null,
    launcher: ILauncher | null,
    palette: ICommandPalette | null,
  ) => {
    /** The launcher names its folder. A page of Notebook 7 that shows one file has no file browser in view. */
    const folder = (given: unknown): string => {
      const current = app.shell.currentWidget as { context?: { path: string } } | null;
      if (typeof given === "string") {
        return given;
      }
      return browser?.isAttached || !current?.context
        ? (browser?.model.path ?? "")
        : current.context.path.split("/").slice(0, -1).join("/");
    };
    app.commands.addCommand(COMMAND, {
      label: (args) => (args.inMenu ? "Runbook" : "New Runbook"),
      caption: "Write a gated runbook, blank or from nbgate's library",
      icon: (args) => (args.inPalette ? undefined : icon),
      execute: async (args): Promise<unknown> => {
        try {
          const path = await create(folder(args.cwd));
          return path && (await app.commands.execute("docmanager:open", { path }));
        } catch (error) {
          return showErrorMessage("No runbook was written", explain(error));
        }
      },
    });
    // In this category the launcher ignores a command's icon.
    launcher?.add({ command: COMMAND, category: "Notebook", rank: 100, kernelIconUrl: iconUrl });
    palette?.addItem({ command: COMMAND, category: "nbgate", args: { inPalette: true } });
  },
};
