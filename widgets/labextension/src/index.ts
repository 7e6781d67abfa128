/** nbgate's plugins for JupyterLab and Notebook 7. They show what the ledger says, and decide nothing. */

import { JupyterFrontEndPlugin } from "@jupyterlab/application";

import { documentPlugins } from "./documents";
import { page } from "./page";
import { panelPlugin } from "./panel";

const plugins: JupyterFrontEndPlugin<unknown>[] = [...documentPlugins, panelPlugin, page];

export default plugins;
