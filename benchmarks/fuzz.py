"""Tries generated, repetitive input on sayso's own parsers, and lists what crashes or is slow.

./uvw run python -m benchmarks.fuzz [--seconds 10] [--seed 1] [PARSER ...]

A second thread wakes every few milliseconds. Like the event loop, it has to wait for a call into C to return,
so its longest wait is how long the parser would hold up every chat. All times are the parser's CPU time.
"""

import argparse
import gc
import random
import signal
import sys
import threading
import time
import traceback
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from runtime.util.large_work import SWITCH_INTERVAL
from tests.odd_inputs import PARSERS, SHELL, finding_files, recipe, text_of, workspace_in

LONGEST_GAP, LONGEST_RUN = 0.1, 2.0  # seconds


class TooSlow(BaseException):
    pass


def _give_up(*_):
    raise TooSlow


def _own_line(frame):
    while frame.f_back and not any(f"/{own}/" in frame.f_code.co_filename for own in ("runtime", "hosts")):
        frame = frame.f_back
    return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"


def trial(parser, text):
    """Returns what is wrong, if anything, and the line of code that is to blame."""
    parsing, done, gaps = threading.get_ident(), threading.Event(), [(0.0, "")]
    clock = time.pthread_getcpuclockid(parsing)

    def watch(last):
        while True:
            is_last = done.wait(0.01)
            now = time.clock_gettime(clock)
            gaps.append((now - last, _own_line(sys._current_frames()[parsing])))
            if is_last:
                return
            last = now

    (watcher := threading.Thread(target=watch, args=[time.thread_time()])).start()
    signal.signal(signal.SIGPROF, _give_up)
    signal.setitimer(signal.ITIMER_PROF, LONGEST_RUN)
    try:
        parser(text)
    except TooSlow as error:
        *_, (frame, _), _ = traceback.walk_tb(error.__traceback__)
        return f"takes over {LONGEST_RUN:g} s", _own_line(frame)
    except Exception as error:
        return "crashes", repr(error)[:100]
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        done.set()
        watcher.join()
    seconds, where = max(gaps)
    return (f"holds others up for {seconds:.2f} s", where) if seconds > LONGEST_GAP else None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parsers", nargs="*", metavar="PARSER", help=", ".join([*PARSERS, "files"]))
    parser.add_argument("--seconds", type=float, default=10, help="CPU time for each parser")
    parser.add_argument("--seed", type=int, default=1)
    args, findings = parser.parse_args(), 0
    sys.setswitchinterval(SWITCH_INTERVAL)
    gc.freeze()
    with TemporaryDirectory() as folder:
        parsers = PARSERS | {
            "files": (partial(finding_files, workspace=workspace_in(Path(folder))), SHELL, 131_000)
        }
        for name in args.parsers or parsers:
            (run, pieces, largest), chance = parsers[name], random.Random(args.seed)
            run("a")
            until, tried = time.thread_time() + args.seconds, 0
            while time.thread_time() < until:
                made, size = recipe(chance, pieces), chance.choice([largest, 15_900])
                tried += 1
                if found := trial(run, text_of(made, size)):
                    findings += 1
                    print(f"{name} {found[0]} at {found[1]}: {made!r}, {size:,} characters", flush=True)
            print(f"{name}: {tried} inputs", flush=True)
    return bool(findings)


if __name__ == "__main__":
    sys.exit(main())
