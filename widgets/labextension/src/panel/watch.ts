/** Keeps what one route answers up to date, and knows when that is no longer current. */

import { Poll } from "@lumino/polling";
import { Signal } from "@lumino/signaling";

import { call, Place, Refusal } from "../server";

const SILENT_MS = 6000;
const SLOW = "The Jupyter server or the ledger is slow to answer.";

interface News<Content> {
  stamp: string;
  now: string;
  content: Content | null;
}

/** What to ask about now. When `name` changes, what was known is dropped. */
export interface Subject {
  name: string;
  place: Place;
  busy?: boolean;
}

/** Say in plain words why a call has failed. */
export function explain(error: unknown): string {
  if (error instanceof Refusal) {
    return [error.message, ...error.next.map((way) => `Next: ${way}`)].join("\n");
  }
  const status = (error as { response?: Response }).response?.status;
  if (status === 401 || status === 403) {
    return "The Jupyter server no longer lets this page in. Reload the page, and log in again.";
  }
  if (status === 404) {
    return "This Jupyter server has not loaded nbgate. Restart the server, and reload the page.";
  }
  return status === 500
    ? "nbgate has met a fault, which the Jupyter server's log describes."
    : "The Jupyter server does not answer.";
}

export class Watch<Content> {
  readonly changed = new Signal<this, void>(this);
  content: Content | null = null;
  /** Why `content` may be out of date, or "". */
  trouble = "";
  name = "";

  private readonly poll: Poll;
  private stamp = "";
  private clockAhead = 0;
  private asked = 0;
  private answered = 0;

  constructor(
    private readonly route: string,
    private readonly subject: () => Subject | null,
    private readonly interval: (content: Content | null) => number,
  ) {
    this.poll = new Poll({
      name: `nbgate:${route}`,
      factory: () => this.look(),
      frequency: { interval: interval(null), backoff: false },
      standby: "when-hidden",
    });
    document.addEventListener("visibilitychange", () => void this.look());
  }

  /** The server's time, in milliseconds. */
  get now(): number {
    return Date.now() - this.clockAhead;
  }

  /** Ask now. An answer that a later one has overtaken is dropped. */
  async look(): Promise<void> {
    const subject = this.subject();
    const turn = ++this.asked;
    if ((subject?.name ?? "") !== this.name) {
      [this.name, this.content, this.stamp, this.answered] = [subject?.name ?? "", null, "", turn - 1];
      this.settle("");
    }
    if (!subject) {
      return;
    }
    const silence = window.setTimeout(() => {
      if (turn > this.answered) {
        this.settle(SLOW);
      }
    }, SILENT_MS);
    const [content, stamp] = [this.content, this.stamp];
    try {
      const news = await call<News<Content>>(this.route, subject.place, { stamp, busy: subject.busy });
      if (turn > this.answered) {
        this.clockAhead = Date.now() - Date.parse(news.now);
        [this.content, this.stamp, this.answered] = [news.content ?? content, news.stamp, turn];
        this.settle("");
      }
    } catch (error) {
      if (turn > this.answered) {
        this.answered = turn;
        this.settle(explain(error));
      }
    } finally {
      window.clearTimeout(silence);
    }
  }

  /** Whether a click could not be carried out either. A slow ledger must not keep anyone from pausing. */
  get isCutOff(): boolean {
    return !["", SLOW].includes(this.trouble);
  }

  private settle(trouble: string): void {
    this.trouble = trouble;
    this.poll.frequency = { ...this.poll.frequency, interval: this.interval(this.content) };
    this.changed.emit();
  }
}
