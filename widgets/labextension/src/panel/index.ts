/** The plugin for the run panel and the inbox. */

import { ILayoutRestorer, JupyterFrontEnd, JupyterFrontEndPlugin } from "@jupyterlab/application";
import { ICommandPalette } from "@jupyterlab/apputils";
import { IDefaultFileBrowser } from "@jupyterlab/filebrowser";
import { INotebookTracker } from "@jupyterlab/notebook";
import { Debouncer } from "@lumino/polling";

import { icon } from "../icon";
import { followRenames, keepTelling } from "./kernel";
import { Sidebar, Tab } from "./sidebar";

const AFTER_A_BURST_MS = 350; // For 300, the server expects a next cell and takes the kernel to be busy.
const COMMANDS: [string, string, Tab][] = [
  ["nbgate:show-run-panel", "Show the Run Panel", "Run"],
  ["nbgate:show-inbox", "Show the Approval Inbox", "Inbox"],
];

function activate(
  app: JupyterFrontEnd,
  notebooks: INotebookTracker,
  browser: IDefaultFileBrowser | null,
  palette: ICommandPalette | null,
  restorer: ILayoutRestorer | null,
): void {
  const sidebar = new Sidebar(app, notebooks);
  sidebar.title.icon = icon;
  sidebar.title.caption = "Run Panel and Inbox";
  app.shell.add(sidebar, "right", { rank: 50 });
  restorer?.add(sidebar, sidebar.id);

  const open = (tab: Tab): void => {
    if (!sidebar.isVisible) {
      app.shell.activateById(sidebar.id);
    }
    sidebar.choose(tab);
  };
  for (const [command, label, tab] of COMMANDS) {
    app.commands.addCommand(command, { label, execute: () => open(tab) });
    palette?.addItem({ command, category: "nbgate" });
  }

  // It opens once for each change. Whoever closes it then has their reasons.
  const openedFor = new Set([""]);
  sidebar.run.changed.connect(({ content }) => {
    if (content && !openedFor.has(content.needed_by)) {
      openedFor.add(content.needed_by);
      void app.restored.then(() => {
        if (!sidebar.isVisible) {
          open("Run");
        }
      });
    }
  });

  followRenames(app);
  const soon = new Debouncer(() => sidebar.look(), AFTER_A_BURST_MS);
  notebooks.widgetAdded.connect((_, notebook) => {
    keepTelling(notebook);
    notebook.sessionContext.statusChanged.connect(() => void soon.invoke());
    void notebook.context.ready.then(() => sidebar.look());
  });

  // The inbox is for the current notebook. With none, or while the person watches it, it follows the file browser.
  const follow = (folder: string | null): void => {
    sidebar.folder = folder;
    void sidebar.look();
  };
  const followNotebook = (): void => follow(notebooks.currentWidget ? null : (browser?.model.path ?? ""));
  notebooks.currentChanged.connect(followNotebook);
  void app.restored.then(() => {
    followNotebook();
    browser?.model.pathChanged.connect((model) => {
      // After a reload the file browser finds its folder again by itself, perhaps late.
      const isByHand = browser.node.matches(":hover, :focus-within");
      if ((sidebar.showsInbox && isByHand) || sidebar.folder !== null) {
        follow(model.path);
      }
    });
  });
}

export const panelPlugin: JupyterFrontEndPlugin<void> = {
  id: "nbgate:panel",
  description: "The run panel and the inbox.",
  autoStart: true,
  requires: [INotebookTracker],
  optional: [IDefaultFileBrowser, ICommandPalette, ILayoutRestorer],
  activate,
};
