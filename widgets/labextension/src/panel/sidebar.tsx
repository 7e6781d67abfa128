/** The side panel, with its two tabs. It holds what is known, and carries out the clicks. */

import { JupyterFrontEnd } from "@jupyterlab/application";
import { INotebookTracker, NotebookPanel } from "@jupyterlab/notebook";
import { ReactWidget } from "@jupyterlab/ui-components";
import * as React from "react";

import { isRunbook } from "../runbooks";
import { Place, placeOf } from "../server";
import { InboxPanel } from "./inbox";
import * as kernel from "./kernel";
import { Clicks, Notice } from "./parts";
import * as questions from "./questions";
import { RunPanel } from "./run";
import { Inbox, Offer, SettingName, Toned, View } from "./types";
import { explain, Subject, Watch } from "./watch";

export type Tab = "Run" | "Inbox";

const TABS: Tab[] = ["Run", "Inbox"];
const AT_WORK_MS = 1000;
const QUIET_MS = 3000;

/** How a click ended. It is shown for as long as the panel is `about` the same thing, or until the next click. */
interface Outcome extends Toned {
  about: string | null;
}

/** Where a click was made. The person may be at another notebook by the time that it is carried out. */
interface Origin {
  place: Place;
  notebook: NotebookPanel | null;
}

export class Sidebar extends ReactWidget {
  readonly run: Watch<View>;
  readonly inbox: Watch<Inbox>;
  /** The inbox is for this folder's ledger, or for the current notebook's while this is null. */
  folder: string | null = "";

  private tab: Tab = "Run";
  private readonly working = new Set<string>(); // Both are by the subject's name.
  private readonly outcomes = new Map<string, Outcome>();

  constructor(
    private readonly app: JupyterFrontEnd,
    private readonly notebooks: INotebookTracker,
  ) {
    super();
    this.id = "nbgate-sidebar";
    this.addClass("nbgate-sidebar");
    const pace = (view: View | null): number => (view && !view.needed_by ? QUIET_MS : AT_WORK_MS);
    this.run = new Watch("panel", () => this.runSubject(), pace);
    this.inbox = new Watch<Inbox>(
      "inbox",
      () => this.inboxSubject(),
      () => QUIET_MS,
    );
    this.run.changed.connect(() => this.update());
    this.inbox.changed.connect(() => this.update());
  }

  get showsInbox(): boolean {
    return this.isVisible && this.tab === "Inbox";
  }

  private get runbook(): NotebookPanel | null {
    const notebook = this.notebooks.currentWidget;
    return notebook && !notebook.isDisposed && isRunbook(notebook) ? notebook : null;
  }

  private runSubject(): Subject | null {
    const notebook = this.runbook;
    return notebook && { name: notebook.context.path, place: placeOf(notebook), busy: kernel.isBusy(notebook) };
  }

  private inboxSubject(): Subject | null {
    if (!this.showsInbox) {
      return null;
    }
    const notebook = this.folder === null ? this.notebooks.currentWidget : null;
    if (notebook) {
      return { name: `For the notebook ${notebook.context.path}`, place: placeOf(notebook) };
    }
    return { name: `For the folder /${this.folder ?? ""}`, place: { path: this.folder ?? "" } };
  }

  choose(tab: Tab): void {
    this.tab = tab;
    this.update();
    void this.look();
  }

  async look(): Promise<void> {
    await Promise.all([this.run.look(), this.inbox.look()]);
  }

  protected override onAfterShow(): void {
    this.choose(this.tab);
  }

  private get shown(): Watch<View> | Watch<Inbox> {
    return this.tab === "Run" ? this.run : this.inbox;
  }

  private get about(): string {
    const view = this.run.content;
    return this.tab === "Run" ? [this.run.name, view?.run, view?.headline].join(" ") : this.inbox.name;
  }

  /** Carry out one click at a time for each subject, and keep what it answers or why it was refused. */
  private async carryOut(click: (origin: Origin) => Promise<string>): Promise<void> {
    const subject = this.tab === "Run" ? this.runSubject() : this.inboxSubject();
    if (!subject || this.working.has(subject.name)) {
      return;
    }
    const { name, place } = subject;
    this.working.add(name);
    this.outcomes.delete(name);
    this.update();
    const outcome = await click({ place, notebook: this.tab === "Run" ? this.runbook : null }).then(
      (text): Toned => ({ text, tone: "plain" }),
      (error: unknown): Toned => ({ text: explain(error), tone: "bad" }),
    );
    await this.look();
    this.working.delete(name);
    this.outcomes.set(name, { ...outcome, about: this.shown.name === name ? this.about : null });
    this.update();
  }

  /** Do what a button offers. Returns what there is to say of it beyond the panel's new state. */
  private async take(offer: Offer, origin: Origin): Promise<string> {
    const { place, notebook } = origin;
    const inInbox = notebook === null;
    switch (offer.action) {
      case "approve":
      case "reject":
      case "revoke": {
        const stands = await questions.review(place, offer);
        return inInbox ? stands : "";
      }
      case "show-card":
      case "show-report":
        await questions.read(place, offer);
        return "";
      case "set-key":
        return this.set(place, "key", this.run.content?.surroundings.key ?? "");
      case "set-ticket":
        return this.set(place, "ticket", this.run.content?.surroundings.ticket ?? "");
      case "run-all":
        await (notebook && kernel.runAll(this.app, notebook));
        return "";
      case "resume":
        await (notebook && kernel.resume(this.app, notebook, offer.target));
        return "";
      case "ask-again":
        await (notebook && kernel.save(notebook));
        await questions.act(place, offer);
        return offer.then ? this.take({ ...offer, action: offer.then }, origin) : "";
      default:
        await (notebook && offer.amend && kernel.save(notebook));
        return (await questions.act(place, offer)) && inInbox ? `Recorded: ${offer.label}, for ${offer.target}.` : "";
    }
  }

  private async set(place: Place, name: SettingName, value: string): Promise<string> {
    const notebooks = this.notebooks.filter(() => name === "key"); // A key holds for all of them.
    await questions.set(place, name, value, () => Promise.allSettled(notebooks.map((one) => kernel.tell(one))));
    return "";
  }

  protected render(): React.JSX.Element {
    const watch = this.shown;
    const title = this.tab === "Run" ? this.run.content?.title : "";
    return (
      <>
        <nav role="tablist">
          {TABS.map((tab) => (
            <button key={tab} role="tab" aria-selected={tab === this.tab} onClick={() => this.choose(tab)}>
              {tab}
            </button>
          ))}
        </nav>
        <div className="nbgate-tab" role="tabpanel">
          <header>
            {title && <b>{title}</b>}
            <span className="nbgate-faint">{watch.name}</span>
          </header>
          {watch.trouble && (
            <p className="nbgate-notice" data-tone="bad" role="alert">
              {watch.trouble}
              {watch.content && "\nWhat follows is out of date."}
            </p>
          )}
          <fieldset className={watch.trouble && "nbgate-stale"} disabled={watch.isCutOff}>
            {this.renderTab()}
          </fieldset>
        </div>
      </>
    );
  }

  private renderTab(): React.ReactNode {
    const clicks: Clicks = {
      working: this.working.has(this.shown.name),
      take: (offer) => void this.carryOut((origin) => this.take(offer, origin)),
      set: (name, value) => void this.carryOut(({ place }) => this.set(place, name, value)),
    };
    const last = this.outcomes.get(this.shown.name);
    const outcome = last && (last.about ?? this.about) === this.about && <Notice {...last} />;
    const goTo = (folder: string): void => {
      this.folder = folder;
      void this.look();
    };
    if (this.tab === "Inbox") {
      return (
        this.inbox.content && (
          <InboxPanel inbox={this.inbox.content} now={this.inbox.now} clicks={clicks} goTo={goTo}>
            {outcome}
          </InboxPanel>
        )
      );
    }
    if (!this.run.name) {
      return <p>Open a runbook to follow its run here. The inbox needs none.</p>;
    }
    return (
      this.run.content && (
        <RunPanel view={this.run.content} now={this.run.now} clicks={clicks}>
          {outcome}
        </RunPanel>
      )
    );
  }
}
