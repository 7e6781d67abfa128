/** The inbox: the requests and runs of one ledger that wait for a person. */

import * as React from "react";

import { age, Button, Clicks, Foot, keyOf, Notice } from "./parts";
import { Entry, Inbox } from "./types";

interface Props {
  inbox: Inbox;
  now: number;
  clicks: Clicks;
  goTo: (folder: string) => void;
  /** How the last click ended. */
  children: React.ReactNode;
}

export function InboxPanel({ inbox, now, clicks, goTo, children }: Props): React.JSX.Element {
  const lists: [string, string, Entry[]][] = [
    ["Requests to decide", "Asked by", inbox.open],
    ["Runs that wait for a person's word", "Run by", inbox.runs],
    ["Approved, and not yet spent", "Asked by", inbox.approved],
  ];
  const filled = lists.filter(([, , entries]) => entries.length);
  return (
    <>
      <Notice text={inbox.surroundings.freeze} tone="bad" />
      {children}
      {inbox.below.map((folder) => (
        <div key={folder} className="nbgate-notice" data-tone="warn">
          <p>The policy in {folder} names another ledger.</p>
          <button onClick={() => goTo(folder)}>Show its inbox</button>
        </div>
      ))}
      {filled.map(([title, who, entries]) => (
        <section key={title}>
          <h3>
            {title} ({entries.length})
          </h3>
          {entries.map((entry) => (
            <EntryBox key={entry.id} {...{ entry, who, now, clicks }} />
          ))}
        </section>
      ))}
      {!filled.length && inbox.has_ledger && <p>Nothing in this ledger waits for a person.</p>}
      {inbox.remark && <p className="nbgate-faint">{inbox.remark}</p>}
      <Foot around={inbox.surroundings} names={["key"]} clicks={clicks} />
    </>
  );
}

function EntryBox(props: { entry: Entry; who: string; now: number; clicks: Clicks }): React.JSX.Element {
  const { entry, clicks } = props;
  return (
    <article className="nbgate-entry" data-id={entry.id} data-tone={entry.emergency ? "bad" : "plain"}>
      <h4>{entry.title}</h4>
      <p className="nbgate-faint">{entry.about}</p>
      <p>
        {props.who} <b>{entry.who}</b>, {age(entry.since, props.now)} ago
      </p>
      <p>
        <span className="nbgate-chip" data-tone={entry.risk.tone}>
          {entry.risk.text} risk
        </span>
        <span className="nbgate-chip" data-tone="plain">
          {entry.ticket || "no ticket"}
        </span>
        {entry.own_part && (
          <span className="nbgate-chip" data-tone={entry.own_part.tone}>
            {entry.own_part.text}
          </span>
        )}
      </p>
      <Notice text={entry.emergency && `Emergency: ${entry.emergency}`} tone="bad" />
      {entry.awaited.map((line) => (
        <p key={line}>{line}</p>
      ))}
      <div className="nbgate-buttons">
        {entry.offers.map((offer) => (
          <Button key={keyOf(offer)} {...{ offer, clicks }} first={!["reject", "revoke"].includes(offer.action)} />
        ))}
      </div>
    </article>
  );
}
