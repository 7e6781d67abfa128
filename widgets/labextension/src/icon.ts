/** nbgate's shield. */

import { LabIcon } from "@jupyterlab/ui-components";

export const icon = new LabIcon({
  name: "nbgate:panel",
  svgstr:
    '<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">' +
    '<path class="jp-icon3 jp-icon-selectable" fill="#616161" fill-rule="evenodd" ' +
    'd="M12 2l9 3v7c0 5-4 8-9 10-5-2-9-5-9-10V5zM7 12l4 4 7-7-1.5-1.5L11 13l-2.5-2.5z"/></svg>',
});

/** The same as an image. That cannot follow the theme, so its blue suits both. */
export const iconUrl = `data:image/svg+xml,${encodeURIComponent(icon.svgstr.replace("#616161", "#2196f3"))}`;
