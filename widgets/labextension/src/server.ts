/** Calls to the routes of `nbgate.server`. */

import { URLExt } from "@jupyterlab/coreutils";
import { NotebookPanel } from "@jupyterlab/notebook";
import { ServerConnection } from "@jupyterlab/services";

const REFUSED = 409;

/** The notebook or folder that a call is about. */
export interface Place {
  path: string;
  kernel?: string;
}

/** nbgate has refused, and says why and what to do next. */
export class Refusal extends Error {
  constructor(
    reason: string,
    readonly code: string,
    readonly next: string[],
  ) {
    super(reason);
  }
}

export function placeOf(notebook: NotebookPanel): Place {
  return { path: notebook.context.path, kernel: notebook.sessionContext.session?.kernel?.id };
}

/**
 * Call a route. It throws a `Refusal`, or Jupyter's own error if the server cannot answer.
 *
 * A call that `isIdle` does not count as activity, so it keeps no hub from stopping a server that nobody uses.
 */
export async function call<Answer>(route: string, place: Place, args: object = {}, isIdle = false): Promise<Answer> {
  const settings = ServerConnection.makeSettings();
  const request = { method: "POST", body: JSON.stringify({ ...place, arguments: args }) };
  const response = await ServerConnection.makeRequest(
    URLExt.join(settings.baseUrl, "nbgate", route) + (isIdle ? "?no_track_activity=1" : ""),
    request,
    settings,
  );
  if (response.status === REFUSED) {
    const refusal = (await response.json()) as { reason: string; code: string; next: string[] };
    throw new Refusal(refusal.reason, refusal.code, refusal.next);
  }
  if (!response.ok) {
    throw await ServerConnection.ResponseError.create(response);
  }
  return (await response.json()) as Answer;
}
