/** nbgate's plugins for JupyterLab and Notebook 7. They show what the ledger says, and decide nothing. */

import { JupyterFrontEndPlugin } from "@jupyterlab/application";

import { documentPlugins } from "./documents";

const plugins: JupyterFrontEndPlugin<unknown>[] = [...documentPlugins];

export default plugins;
