/** nbgate's plugins for JupyterLab and Notebook 7. They show what the ledger says, and decide nothing. */

import { JupyterFrontEndPlugin } from "@jupyterlab/application";

import { documentPlugins } from "./documents";
import { panelPlugin } from "./panel";

const plugins: JupyterFrontEndPlugin<unknown>[] = [...documentPlugins, panelPlugin];

export default plugins;
