/** A dialog that stays open until the server has taken what it asks for, and shows a refusal in place. */

import { ReactWidget } from "@jupyterlab/ui-components";
import { Widget } from "@lumino/widgets";
import * as React from "react";

import { explain } from "./watch";

export interface Choice {
  label: string;
  className: string;
  disabled?: boolean;
  act: () => Promise<unknown>;
}

interface Props {
  title: string;
  wide?: boolean;
  /** What the dialog is about, above the card. */
  subject?: React.ReactNode;
  /** A card or a report, which scrolls while the fields and the buttons stay. It is escaped already. */
  html?: string;
  choices: Choice[];
  /** Whether Enter takes the first choice. It never approves. */
  enter?: boolean;
  close: () => void;
  children?: React.ReactNode;
}

export function Dialog({ title, wide, subject, html, choices, enter, close, children }: Props): React.JSX.Element {
  const element = React.useRef<HTMLDialogElement>(null);
  const [refusal, setRefusal] = React.useState("");
  const [working, setWorking] = React.useState(false);
  React.useEffect(() => element.current?.showModal(), []);

  const choose = (choice: Choice | undefined): void => {
    if (choice && !choice.disabled && !working) {
      setWorking(true);
      choice.act().then(close, (error: unknown) => {
        setRefusal(explain(error));
        setWorking(false);
      });
    }
  };
  return (
    // The attribute keeps Jupyter's shortcuts from acting on the notebook behind.
    <dialog
      ref={element}
      className={`nbgate-dialog jp-ThemedContainer ${wide ? "nbgate-wide" : ""}`}
      aria-label={title}
      data-lm-suppress-shortcuts
      onCancel={(event) => {
        if (working) {
          event.preventDefault();
        }
      }}
      onClose={close}
      onKeyDown={(event) => {
        if (enter && event.key === "Enter" && event.target instanceof HTMLInputElement) {
          event.preventDefault();
          choose(choices[0]);
        }
      }}
    >
      <h2>{title}</h2>
      {subject}
      {html && <div className="nbgate-dialog-card" tabIndex={0} dangerouslySetInnerHTML={{ __html: html }} />}
      {children}
      {refusal && (
        <p className="nbgate-notice" data-tone="bad" role="alert">
          {refusal}
        </p>
      )}
      <footer>
        <button disabled={working} onClick={close}>
          {choices.length ? "Cancel" : "Back"}
        </button>
        {[...choices].reverse().map((choice) => (
          <button
            key={choice.label}
            className={choice.className}
            disabled={working || choice.disabled}
            onClick={() => choose(choice)}
          >
            {choice.label}
          </button>
        ))}
      </footer>
    </dialog>
  );
}

export function Field(props: { label: string; value: string; set: (value: string) => void }): React.JSX.Element {
  return (
    <label className="nbgate-field">
      {props.label}
      <input value={props.value} spellCheck={false} onChange={(event) => props.set(event.target.value)} />
    </label>
  );
}

/** Show a component that draws a `Dialog`, until that is closed. */
export function show(draw: (close: () => void) => React.JSX.Element): Promise<void> {
  return new Promise((resolve) => {
    const widget: Widget = ReactWidget.create(
      draw(() => {
        widget.node.querySelector("dialog")?.close(); // That gives the focus back.
        widget.dispose();
        resolve();
      }),
    );
    Widget.attach(widget, document.body);
  });
}
