/** What the panel needs of a notebook's kernel: telling it what is set, Run All, and a resume. */

import { JupyterFrontEnd } from "@jupyterlab/application";
import { NotebookActions, NotebookPanel } from "@jupyterlab/notebook";
import { Kernel } from "@jupyterlab/services";

import { isRunbook, sessionSettled } from "../runbooks";
import { call, placeOf, Refusal } from "../server";

export function isBusy(notebook: NotebookPanel): boolean {
  return notebook.sessionContext.session?.kernel?.status === "busy";
}

/** Have the server write the notebook's path and settings for its kernel. `old` is its path before a rename. */
export async function tell(notebook: NotebookPanel, old = ""): Promise<void> {
  if (isRunbook(notebook)) {
    await call("panel/tell", placeOf(notebook), { old });
  }
}

/** Do that whenever the notebook gets a kernel or a new name. The panel's next look reports any failure. */
export function keepTelling(notebook: NotebookPanel): void {
  let path = notebook.context.path;
  const now = (): void => {
    const old = path;
    path = notebook.context.path;
    tell(notebook, old === path ? "" : old).catch(() => undefined);
  };
  notebook.sessionContext.kernelChanged.connect(now);
  notebook.context.pathChanged.connect(now);
  void notebook.context.ready.then(now);
}

/** Have the server follow the rename of a notebook that is not open. */
export function followRenames(app: JupyterFrontEnd): void {
  app.serviceManager.contents.fileChanged.connect((_, { type, oldValue, newValue }) => {
    if (type === "rename" && oldValue?.path && newValue?.path && /\.(ipynb|md)$/.test(newValue.path)) {
      call("panel/tell", { path: newValue.path }, { old: oldValue.path }).catch(() => undefined);
    }
  });
}

/** Save, and return a living kernel that knows what is set. */
async function prepare(notebook: NotebookPanel): Promise<Kernel.IKernelConnection> {
  const session = notebook.sessionContext;
  await save(notebook);
  await sessionSettled(notebook);
  if (session.session?.kernel?.status === "dead") {
    await session.shutdown();
  }
  if (!session.session?.kernel) {
    await session.changeKernel({ name: notebook.model?.defaultKernelName || undefined }).catch(() => undefined);
  }
  const kernel = session.session?.kernel;
  if (!kernel) {
    throw new Refusal("The notebook has no kernel, so nothing ran.", "", ["choose Kernel > Change Kernel"]);
  }
  await tell(notebook);
  return kernel;
}

export async function save(notebook: NotebookPanel): Promise<void> {
  try {
    await notebook.context.save();
  } catch {
    throw new Refusal("The notebook was not saved, so nothing ran.", "", ["save it, and try again"]);
  }
}

/** The menu's command would act on the current notebook, which may be another one by now. */
function stockRunAll(app: JupyterFrontEnd, notebook: NotebookPanel): void {
  app.shell.activateById(notebook.id);
  void NotebookActions.runAll(notebook.content, notebook.sessionContext);
}

export async function runAll(app: JupyterFrontEnd, notebook: NotebookPanel): Promise<void> {
  await prepare(notebook);
  stockRunAll(app, notebook);
}

/** Send a command that is no cell. It throws the kernel's refusal. */
async function sendUnseen(kernel: Kernel.IKernelConnection, code: string): Promise<void> {
  const request = kernel.requestExecute({ code, silent: true, store_history: false, stop_on_error: false });
  const reply = await request.done.catch(() => undefined);
  if (reply?.content.status !== "ok") {
    const error = reply?.content as { evalue?: string; nbgate?: { code: string } } | undefined;
    throw new Refusal(
      error?.evalue ?? "The kernel did not take the command. Try again.",
      error?.nbgate?.code ?? "",
      [],
    );
  }
}

/** Save, resume and Run All. If the kernel finds the file corrected, the resume is amended, and the panel says so. */
export async function resume(app: JupyterFrontEnd, notebook: NotebookPanel, run: string): Promise<void> {
  const kernel = await prepare(notebook);
  await sendUnseen(kernel, "%load_ext nbgate");
  try {
    await sendUnseen(kernel, `%nbgate resume ${run}`);
  } catch (error) {
    if (!(error instanceof Refusal && error.code === "runbook_changed")) {
      throw error;
    }
    await sendUnseen(kernel, `%nbgate resume ${run} --amend`);
  }
  stockRunAll(app, notebook);
}
