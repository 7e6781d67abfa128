/** The button that makes a fresh run copy of a notebook, and opens it. */

import { JupyterFrontEnd } from "@jupyterlab/application";
import { showErrorMessage } from "@jupyterlab/apputils";
import { NotebookPanel } from "@jupyterlab/notebook";
import React from "react";

import { call, placeOf } from "../server";
import { explain } from "./strip";

export type Commands = JupyterFrontEnd["commands"];

export function CopyButton({ notebook, commands }: { notebook: NotebookPanel; commands: Commands }) {
  const [isBusy, setBusy] = React.useState(false);
  const copy = async () => {
    setBusy(true);
    try {
      await commands.execute("docmanager:open", { path: await call<string>("file/run-copy", placeOf(notebook)) });
    } catch (error) {
      void showErrorMessage("No run copy was made", explain(error));
    }
    setBusy(false);
  };
  const title = "Make a copy of the saved file without outputs, to run in the place of this one";
  return (
    <button disabled={isBusy} title={title} onClick={(event) => void (event.detail < 2 && copy())}>
      Fresh run copy
    </button>
  );
}
