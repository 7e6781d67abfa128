/** Keeps one notebook's page in step with its run. The server says what to show. */

import { NotebookPanel } from "@jupyterlab/notebook";
import { Poll, Throttler } from "@lumino/polling";
import { Signal } from "@lumino/signaling";

import { isRunbook } from "../runbooks";
import { call, placeOf } from "../server";
import { GateLoader } from "./gate";
import { showDeadCards, showLabels } from "./marks";
import { Label, News, View } from "./messages";
import { codeCell, describe, fill, replaceReport } from "./outputs";
import { Requests } from "./requests";
import { Revival } from "./revival";
import { Scroller } from "./scrolling";
import { Titles } from "./titles";

const AT_WORK_MS = 1000;
const IDLE_MS = 3000;
const SOON_MS = 300;
const NO_SERVER = { text: "No server", tone: "warn" };

export class Follower {
  private readonly requests: Requests;
  private readonly scroller: Scroller;
  private readonly revival: Revival;
  private readonly gate: GateLoader;
  private readonly poll: Poll;
  private readonly soon: Throttler;
  private turn: Promise<unknown> = Promise.resolve(); // One question at a time, since each builds on the last.
  private seen: View["seen"] = null;
  private token = ""; // Of the news that the page has followed. It is forgotten when the page itself changes.
  private labels: Label[] = [];
  private running = "";
  private dead: View["dead"] = {};
  private isFollowingARun = false;

  constructor(
    private readonly panel: NotebookPanel,
    private readonly titles: Titles,
  ) {
    this.requests = new Requests(panel);
    this.scroller = new Scroller(panel);
    this.revival = new Revival(panel);
    this.gate = new GateLoader(panel);
    // A tab in the background is the one whose title matters.
    this.poll = new Poll({
      factory: () => this.inTurn(() => this.look()),
      frequency: { interval: IDLE_MS, backoff: false },
      standby: "never",
    });
    this.soon = new Throttler(() => void this.poll.refresh(), { limit: SOON_MS, edge: "trailing" });
    this.requests.heard.connect(this.lookSoon, this);
    this.requests.sent.connect(() => {
      this.scroller.expect();
    }, this);
    panel.context.model.contentChanged.connect(() => {
      this.token = "";
      this.lookSoon();
    }, this);
    panel.context.model.cells.changed.connect((cells, change) => {
      if (change.type === "add" && change.newValues.length === cells.length) {
        this.seen = null; // It was loaded from its file again.
      }
    }, this);
    panel.sessionContext.kernelChanged.connect((_, { newValue }) => {
      if (newValue) {
        this.seen = null; // What another kernel has done is no news to this page.
      }
    }, this);
    panel.disposed.connect(this.dispose, this);
  }

  /** Put all recorded outputs back, as a person has asked: those of this run, if named. Throws what `call` throws. */
  restore(run: string): Promise<void> {
    return this.inTurn(() => this.follow({ restore: true, run }));
  }

  private readonly dispose = (): void => {
    for (const part of [this.poll, this.soon, this.requests, this.scroller]) {
      part.dispose();
    }
    this.titles.set(this.panel, null);
    Signal.clearData(this);
  };

  private readonly lookSoon = (): void => {
    this.soon.invoke().catch(() => undefined);
  };

  private inTurn(work: () => Promise<void>): Promise<void> {
    const done = this.turn.then(work);
    this.turn = done.catch(() => undefined);
    return done;
  }

  private get page(): string {
    return this.panel.sessionContext.session?.kernel?.clientId ?? "";
  }

  private async look(): Promise<void> {
    const { panel } = this;
    if (panel.isDisposed || !isRunbook(panel)) {
      this.show([], null);
      return;
    }
    try {
      const isIdle = this.poll.frequency.interval === IDLE_MS;
      const news = await call<News>("page/news", placeOf(panel), { page: this.page }, isIdle);
      const interval = news.is_at_work ? AT_WORK_MS : IDLE_MS;
      this.poll.frequency = { ...this.poll.frequency, interval };
      if (this.isFollowingARun || news.is_at_work) {
        this.requests.giveUpCutOff();
      }
      if (news.token !== this.token || this.requests.missed.length) {
        this.token = news.token;
        await this.follow({});
      }
      if (!this.labels.some((label) => label.cell === this.running && label.state === "running")) {
        this.revival.look(this.dead).catch(console.debug);
      }
    } catch (error) {
      console.debug("nbgate could not follow the run", error);
      this.token = "";
      const roles = this.labels.map((label) => ({ ...label, state: "", tone: "plain" }));
      this.show(roles, this.isFollowingARun ? NO_SERVER : null);
    }
  }

  private async follow(choice: { restore?: true; run?: string }): Promise<void> {
    const { panel, requests } = this;
    const notebook = panel.context.model;
    const [since, missed] = [performance.now(), requests.missed];
    const question = { cells: [...notebook.cells].map(describe), page: this.page, seen: this.seen, missed, ...choice };
    const view = await call<View>("page/follow", placeOf(panel), question);
    if (panel.isDisposed) {
      return;
    }
    const waitsStill = Boolean(view.seen?.wait) && view.seen?.wait === this.seen?.wait;
    const hasGrown = view.seen?.events !== this.seen?.events;
    this.seen = view.seen;
    this.isFollowingARun = Boolean(view.seen?.run);
    requests.noteAsked(missed);
    for (const { cell } of hasGrown ? [...view.fills, ...view.reports] : []) {
      if (requests.hasHandled(cell, since)) {
        requests.owe(cell); // The server tells of each event once.
      }
    }
    for (const one of view.fills.filter(({ cell }) => !requests.hasHandled(cell, since))) {
      fill(notebook, one);
    }
    for (const one of view.reports.filter(({ cell }) => !requests.hasHandled(cell, since))) {
      replaceReport(notebook, one);
    }
    this.showRunning(view.running, since);
    this.showAgain(view, waitsStill);
    this.dead = view.dead;
    this.gate.want(view.needs_gate);
    showDeadCards(panel, view.dead);
    this.show(view.labels, view.notice);
    if (view.target) {
      this.scroller.show(view.target);
    } else if (!view.running) {
      this.scroller.forgetWait();
    }
    if (view.save && notebook.dirty) {
      panel.context.save().catch(() => undefined); // JupyterLab has told the person why.
    }
  }

  /** Give the running cell its outputs back, if a second Run All has cleared them, or a person its waiting card. */
  private showAgain({ fills, running, seen }: View, waitsStill: boolean): void {
    const notebook = this.panel.context.model;
    const due = fills.find(({ cell }) => cell === running);
    const wasCleared = !codeCell(notebook, running)?.outputs.length;
    if (due && seen && this.requests.lend(running, seen.request)) {
      fill(notebook, due);
      if (wasCleared && seen.wait) {
        this.scroller.show({ cell: running, waits: true });
      }
    } else if (due && seen && wasCleared && waitsStill) {
      this.requests.giveUp([seen.request]);
    }
  }

  /** Give the prompt `[*]` to a cell that another page has sent. */
  private showRunning(running: string, since: number): void {
    for (const id of [this.running, running]) {
      const cell = codeCell(this.panel.context.model, id);
      if (cell && !this.requests.hasHandled(id, since)) {
        cell.executionState = id === running ? "running" : "idle";
      }
    }
    this.running = running;
  }

  private show(labels: Label[], notice: View["notice"]): void {
    if (!this.panel.isDisposed && (labels.length || this.labels.length)) {
      this.labels = labels;
      showLabels(this.panel, labels);
      this.titles.set(this.panel, notice);
    }
  }
}
