/** What a page and the server say to each other. `nbgate/server/page/messages.py` explains each field. */

import { IOutput } from "@jupyterlab/nbformat";

export interface PageCell {
  id: string;
  type: string;
  source: string;
  tags: string[];
  metadata: object[];
  reports: IOutput[];
  widgets: string[];
}

export interface News {
  token: string;
  is_at_work: boolean;
}

export interface Fill {
  cell: string;
  outputs: IOutput[];
  count: number | null;
  source: string | null;
  trusted: boolean;
}

export interface NewReport {
  cell: string;
  output: IOutput | null;
}

export interface Label {
  cell: string;
  role: string;
  state: string;
  tone: string;
}

export interface Target {
  cell: string;
  waits: boolean;
}

export interface Notice {
  text: string;
  tone: string;
}

/** The page only hands the rest of it back. */
export interface Seen {
  run: string;
  events: number;
  request: string;
  wait: string;
}

export interface View {
  labels: Label[];
  seen: Seen | null;
  fills: Fill[];
  reports: NewReport[];
  running: string;
  dead: Record<string, string>;
  notice: Notice | null;
  target: Target | null;
  save: boolean;
  needs_gate: boolean;
}
