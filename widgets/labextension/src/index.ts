/** nbgate's plugins for JupyterLab and Notebook 7. They show what the ledger says, and decide nothing. */

import { JupyterFrontEndPlugin } from "@jupyterlab/application";

const plugins: JupyterFrontEndPlugin<unknown>[] = [];

export default plugins;
