/** The dialogs: a request's card, a report, the question of a button, and a setting. */

import * as React from "react";

import { call, Place } from "../server";
import { Choice, Dialog, Field, show } from "./dialog";
import { Offer, Review, SettingName } from "./types";

interface Asked {
  place: Place;
  close: () => void;
}

/** Show a request's card, and decide it. Returns where the request then stands, or "" if nothing was decided. */
export async function review(place: Place, offer: Offer): Promise<string> {
  const first = await call<Review>("panel/review", place, { request: offer.target });
  let result = "";
  await show((close) => (
    <Deciding place={place} close={close} offer={offer} first={first} decided={(text) => (result = text)} />
  ));
  return result;
}

function Deciding(props: Asked & { offer: Offer; first: Review; decided: (text: string) => void }): React.JSX.Element {
  const { place, offer } = props;
  const [card, setCard] = React.useState(props.first);
  const [reason, setReason] = React.useState("");
  const [condition, setCondition] = React.useState("");

  const decide = async ({ action, target }: Offer): Promise<void> => {
    try {
      const decision = { request: target, action, shown: card.shown, reason, condition };
      props.decided(await call<string>("panel/decide", place, decision));
    } catch (error) {
      setCard(await call<Review>("panel/review", place, { request: target }));
      throw error;
    }
  };
  // Whoever came to say no is not offered a yes in the same place.
  const offers = card.offers.filter((one) => offer.action === "approve" || one.action !== "approve");
  const choices = offers.map((one): Choice => ({
    label: one.label,
    className: one.action === "approve" ? "nbgate-first" : "nbgate-against",
    act: () => decide(one),
  }));
  const approves = offers.some((one) => one.action === "approve");
  return (
    <Dialog title={`${offer.label} this request?`} wide html={card.html} choices={choices} close={props.close}>
      {card.remark && <p className="nbgate-faint">{card.remark}</p>}
      <div className="nbgate-fields">
        {offers.length > 0 && <Field label="Reason (optional)" value={reason} set={setReason} />}
        {approves && card.conditions.length > 0 && (
          <label className="nbgate-field">
            Only if this check passes before each step
            <select value={condition} onChange={(event) => setCondition(event.target.value)}>
              <option value="">No condition</option>
              {card.conditions.map((name) => (
                <option key={name}>{name}</option>
              ))}
            </select>
          </label>
        )}
      </div>
      {offers.length > 0 && <p className="nbgate-faint">{card.caution}</p>}
    </Dialog>
  );
}

/** Show a card or a report, with nothing to decide. */
export async function read(place: Place, { action, target }: Offer): Promise<void> {
  const isCard = action === "show-card";
  const html = isCard
    ? (await call<Review>("panel/review", place, { request: target })).html
    : await call<string>("panel/report", place, { run: target });
  await show((close) => (
    <Dialog title={isCard ? "The request" : "The report"} wide choices={[]} {...{ html, close }} />
  ));
}

/** Ask a button's question, if it has one, and act. Whoever vouches for a run is shown its report. */
export async function act(place: Place, offer: Offer): Promise<boolean> {
  const { action, target, name, amend, question } = offer;
  let acted = false;
  const send = async (text: string): Promise<void> => {
    await call("panel/act", place, { action, target, name, amend, text });
    acted = true;
  };
  if (!question) {
    await send("");
    return true;
  }
  const vouches = action === "attest" || action === "sign-off";
  const html = vouches ? await call<string>("panel/report", place, { run: target }) : undefined;
  const field = question.required ? question.field : `${question.field} (optional)`;
  await show((close) => (
    <OneLine {...question} title={offer.label} button={offer.label} field={field} {...{ html, send, close }} />
  ));
  return acted;
}

export const SETTINGS: Record<SettingName, { title: string; text: string; field: string }> = {
  ticket: {
    title: "Ticket",
    text: "It is kept for this notebook, and goes on the record of each new run. Leave it empty to have none.",
    field: "Ticket",
  },
  key: {
    title: "Signing key",
    text:
      "The path of your SSH key on the Jupyter server, such as ~/.ssh/id_ed25519. It is kept for all your notebooks. " +
      "If it has a passphrase, add it to ssh-agent first.",
    field: "Key file",
  },
  emergency: {
    title: "Emergency",
    text:
      "The next change runs under the policy's rules for emergencies, and another person must sign it off afterwards. " +
      "The reason is recorded as typed. It is forgotten once a step has started, or after an hour. " +
      "Leave it empty if this is no emergency.",
    field: "Why it cannot wait",
  },
};

/** Ask for a setting. The dialog covers the notebook until `told` has ended, so no Run All can come before that. */
export function set(place: Place, name: SettingName, value: string, told: () => Promise<unknown>): Promise<void> {
  const send = async (text: string): Promise<void> => {
    await call("panel/set", place, { name, value: text });
    await told();
  };
  return show((close) => <OneLine {...SETTINGS[name]} button="Set" required={false} {...{ value, send, close }} />);
}

interface OneLineProps {
  title: string;
  text: string;
  field: string;
  button: string;
  required: boolean;
  value?: string;
  caution?: string;
  heading?: string;
  html?: string;
  send: (text: string) => Promise<void>;
  close: () => void;
}

function OneLine(props: OneLineProps): React.JSX.Element {
  const { title, text, field, button, required, value, caution, heading, html, send, close } = props;
  const [answer, setAnswer] = React.useState(value ?? "");
  const choice = { label: button, className: "nbgate-first", disabled: required && !answer.trim() };
  const subject = heading && (
    <section className="nbgate-subject" data-tone="ask" aria-label={heading}>
      <b>{heading}</b>
      <p>{text}</p>
    </section>
  );
  return (
    <Dialog {...{ title, subject, html, close }} wide={!!html} enter choices={[{ ...choice, act: () => send(answer) }]}>
      {!subject && <p>{text}</p>}
      <Field label={field} value={answer} set={setAnswer} />
      {caution && <p className="nbgate-faint">{caution}</p>}
    </Dialog>
  );
}
