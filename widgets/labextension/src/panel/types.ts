/** What the routes of `nbgate.server.panel` answer. The fields are explained there. */

export type Tone = "plain" | "ask" | "good" | "warn" | "bad";

export interface Toned {
  text: string;
  tone: Tone;
}

export type Decision = "approve" | "reject" | "revoke";

export interface Offer {
  action:
    | Decision
    | "run-all"
    | "pause"
    | "resume"
    | "ask-again"
    | "roll-back"
    | "close"
    | "note"
    | "attest"
    | "sign-off"
    | "set-key"
    | "set-ticket"
    | "show-card"
    | "show-report";
  label: string;
  target: string;
  name: string;
  amend: boolean;
  question: { text: string; field: string; required: boolean; caution: string; heading: string } | null;
  then: "run-all" | "resume" | null;
}

export type SettingName = "ticket" | "key" | "emergency";

export interface Surroundings extends Record<SettingName, string> {
  freeze: string;
  ledger: string;
  policy: string;
  key_says: string;
  lacks_a_key: boolean;
}

export interface Item {
  label: string;
  state: string;
  tone: Tone;
}

export interface Step {
  name: string;
  state: string;
  tone: Tone;
  took: string;
  since: string | null;
  items: Item[];
}

export interface View {
  title: string;
  run: string;
  needed_by: string;
  headline: string;
  detail: string;
  tone: Tone;
  notices: Toned[];
  first: Offer | null;
  others: Offer[];
  details: Offer | null;
  steps: Step[];
  awaited: string[];
  notes: string[];
  surroundings: Surroundings;
}

export interface Entry {
  id: string;
  title: string;
  about: string;
  who: string;
  since: string;
  risk: Toned;
  ticket: string;
  emergency: string;
  awaited: string[];
  own_part: Toned | null;
  offers: Offer[];
}

export interface Inbox {
  open: Entry[];
  approved: Entry[];
  runs: Entry[];
  remark: string;
  has_ledger: boolean;
  below: string[];
  surroundings: Surroundings;
}

export interface Review {
  html: string;
  shown: string;
  offers: Offer[];
  conditions: string[];
  caution: string;
  remark: string;
}
