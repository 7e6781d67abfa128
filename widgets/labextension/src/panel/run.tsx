/** The run panel: what is happening and what to do next, then the steps, and what is set. */

import * as React from "react";

import { prose } from "../prose";
import { age, Button, Clicks, Foot, keyOf, Notice } from "./parts";
import { Item, Step, Tone, View } from "./types";

const MOST_NAMED = 12;
const MARKS: Record<Tone, string> = { plain: "○", ask: "▶", good: "✓", warn: "!", bad: "✗" };
const OWN_MARKS = new Map([
  ["rolled back", "↩"],
  ["applied", "•"],
  ["outcome unknown", "?"],
]);

interface Props {
  view: View;
  now: number;
  clicks: Clicks;
  /** How the last click ended. */
  children: React.ReactNode;
}

export function RunPanel({ view, now, clicks, children }: Props): React.JSX.Element {
  return (
    <>
      <Notice text={view.surroundings.freeze} tone="bad" />
      <section className="nbgate-now" data-tone={view.tone}>
        <h2 role="status">{view.headline}</h2>
        {view.detail && <p>{prose(view.detail)}</p>}
        {view.first && <Button key={keyOf(view.first)} offer={view.first} clicks={clicks} first />}
      </section>
      <div className="nbgate-buttons">
        {view.others.map((offer) => (
          <Button key={keyOf(offer)} offer={offer} clicks={clicks} />
        ))}
        {view.details && <Button key={keyOf(view.details)} offer={view.details} clicks={clicks} />}
      </div>
      {children}
      {view.notices.map((notice) => (
        <Notice key={notice.text} {...notice} />
      ))}
      <Lines title="Awaited" lines={view.awaited} />
      {view.steps.length > 0 && (
        <section>
          <h3>Steps</h3>
          <ol className="nbgate-steps">
            {view.steps.map((step) => (
              <StepLine key={step.name} step={step} now={now} />
            ))}
          </ol>
        </section>
      )}
      <Lines title="Notes" lines={view.notes} />
      <Foot around={view.surroundings} names={["ticket", "key", "emergency"]} clicks={clicks} run={view.run} />
    </>
  );
}

function Lines({ title, lines }: { title: string; lines: string[] }): React.JSX.Element | null {
  return lines.length ? (
    <section>
      <h3>{title}</h3>
      {lines.map((line, index) => (
        <p key={index}>{line}</p>
      ))}
    </section>
  ) : null;
}

function markOf({ state, tone }: Step | Item): string {
  return OWN_MARKS.get(state.replace(/^\d+ /, "")) ?? MARKS[tone];
}

function StepLine({ step, now }: { step: Step; now: number }): React.JSX.Element {
  return (
    <li data-tone={step.tone} data-step={step.name}>
      <span className="nbgate-mark" aria-hidden>
        {markOf(step)}
      </span>
      <span>
        <b>{step.name}</b> <span className="nbgate-faint">{step.state}</span>
      </span>
      <time className="nbgate-faint">{step.since ? age(step.since, now) : step.took}</time>
      {step.items.length > 0 && <Board items={step.items} />}
    </li>
  );
}

/** A few items are named. Of many, each is a square, and only those that need a look are named. */
const Board = React.memo(function Board({ items }: { items: Item[] }): React.JSX.Element {
  const many = items.length > MOST_NAMED;
  const named = many ? items.filter((item) => item.tone !== "plain" && item.tone !== "good") : items;
  return (
    <div className="nbgate-board">
      {many && (
        <div className="nbgate-squares" aria-hidden>
          {items.map((item) => (
            <i key={item.label} data-tone={item.tone} data-state={item.state} title={`${item.label}: ${item.state}`} />
          ))}
        </div>
      )}
      {named.slice(0, MOST_NAMED).map((item) => (
        <span key={item.label} className="nbgate-chip" data-tone={item.tone} title={item.state}>
          {markOf(item)} {item.label}
        </span>
      ))}
      {named.length > MOST_NAMED && <span className="nbgate-faint">and {named.length - MOST_NAMED} more</span>}
    </div>
  );
});
