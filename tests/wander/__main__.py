import argparse
import contextlib
import functools
import json
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from wander import sequence


def seeds(text):
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)


@contextlib.contextmanager
def player(in_a_browser, root):
    if not in_a_browser:
        yield sequence.play
        return
    from wander import browser, panel

    with browser.one_server(root) as open_page:
        yield functools.partial(sequence.play, open_page=open_page, operator=panel.WITH_THE_PANEL)


def outcomes(options):
    with tempfile.TemporaryDirectory(prefix="wander-") as root, player(options.browser, Path(root)) as play:
        for seed in options.seeds:
            folder = tempfile.mkdtemp(dir=root)  # It stays, since JupyterLab's file browser may still be in it.
            yield seed, play(seed, Path(folder), script=options.replay, length=options.length)


def main():
    parser = argparse.ArgumentParser("python -m wander", description="Let a seeded operator wander about a runbook.")
    parser.add_argument("--seeds", type=seeds, default=seeds("1-200"), metavar="A-B")
    parser.add_argument("--length", type=int, default=sequence.LENGTH, help="the number of actions in a sequence")
    parser.add_argument("--replay", type=json.loads, metavar="ACTIONS", help="what a failure has printed")
    parser.add_argument("--page", action="store_true", help="print each page as it was left")
    parser.add_argument("--browser", action="store_true", help="use JupyterLab with the extension, in Chromium")
    options = parser.parse_args()
    began, failed, actions, verdicts = time.monotonic(), [], 0, Counter()
    for seed, outcome in outcomes(options):
        actions += len(outcome.wandered) + len(outcome.advised)
        verdicts += outcome.verdicts
        if options.page:
            print(outcome.page)
        if outcome.failure:
            failed.append(seed)
            print(outcome, flush=True)
    print(f"{len(options.seeds)} sequences, {actions} actions, {time.monotonic() - began:.0f} s.")
    print("The page after each action:", ", ".join(f"{n} {verdict}" for verdict, n in verdicts.most_common()))
    print(f"Failed: {', '.join(map(str, failed)) or 'none'}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
