/** Pieces that the run panel and the inbox share. */

import { PathExt } from "@jupyterlab/coreutils";
import * as React from "react";

import { prose } from "../prose";
import { SETTINGS } from "./questions";
import { Offer, SettingName, Surroundings, Tone } from "./types";

/** What a click leads to, and whether one is being carried out. */
export interface Clicks {
  working: boolean;
  take: (offer: Offer) => void;
  set: (name: SettingName, value: string) => void;
}

const OPEN_A_DIALOG = ["approve", "reject", "revoke", "set-key", "set-ticket", "show-card", "show-report"];

export function Button({ offer, clicks, first }: { offer: Offer; clicks: Clicks; first?: boolean }): React.JSX.Element {
  const asks = offer.question !== null || OPEN_A_DIALOG.includes(offer.action);
  return (
    <button
      className={first ? "nbgate-first" : undefined}
      disabled={clicks.working}
      // The second half of a double click might land on the button that has taken this one's place.
      onClick={(event) => {
        if (event.detail < 2) {
          clicks.take(offer);
        }
      }}
    >
      {asks ? `${offer.label}…` : offer.label}
    </button>
  );
}

export function keyOf(offer: Offer): string {
  return [offer.action, offer.target, offer.label].join(" ");
}

export function Notice({ text, tone }: { text: string; tone: Tone }): React.JSX.Element | null {
  return text ? (
    <p className="nbgate-notice" data-tone={tone}>
      {prose(text)}
    </p>
  ) : null;
}

/** The time from a moment until `now`, as in "45s" or "2h 5m". */
export function age(since: string, now: number): string {
  const seconds = Math.max(0, Math.floor((now - Date.parse(since)) / 1000));
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (hours >= 48) {
    return `${Math.floor(hours / 24)}d`;
  }
  if (minutes >= 10) {
    return hours ? `${hours}h ${minutes % 60}m` : `${minutes}m`;
  }
  return minutes ? `${minutes}m ${seconds % 60}s` : `${seconds}s`;
}

interface FootProps {
  around: Surroundings;
  names: SettingName[];
  clicks: Clicks;
  run?: string;
}

/** What is set, and where the records go. */
export function Foot({ around, names, clicks, run }: FootProps): React.JSX.Element {
  const places = { Run: run, Ledger: around.ledger, Policy: around.policy || "None" };
  return (
    <dl className="nbgate-foot">
      {names.map((name) => (
        <div key={name} data-setting={name}>
          <dt>{SETTINGS[name].title}</dt>
          <dd>
            <span data-tone={name === "emergency" && around.emergency ? "warn" : undefined} title={around[name]}>
              {(name === "key" ? PathExt.basename(around.key) : around[name]) || "None"}
            </span>
            {name === "key" && <small data-tone={around.lacks_a_key ? "warn" : undefined}>{around.key_says}</small>}
          </dd>
          <button
            aria-label={`Set ${SETTINGS[name].title.toLowerCase()}`}
            disabled={clicks.working}
            onClick={() => clicks.set(name, around[name])}
          >
            {around[name] ? "Change" : "Set"}
          </button>
        </div>
      ))}
      {Object.entries(places).map(
        ([name, value]) =>
          value && (
            <div key={name}>
              <dt>{name}</dt>
              <dd className="nbgate-faint">{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}
