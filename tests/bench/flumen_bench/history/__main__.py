"""Measures the chosen figures on each database, and fails if any misses its target."""

import argparse
import shutil
import signal
import sys
from collections.abc import Iterator

from ..table import Effort
from . import order, stored_runs
from .databases import DATABASES
from .figure import HEADING, Figure

FIGURES = {
    "write": "Lets VIP bonus runs finish while the database is out of reach, then times\n"
    "a worker that writes them and their ledger. Also gives the bytes on disk.",
    "search": "Times a search by record id, one by email, and the first page of two lists,\n"
    "with a tenth of the runs stored and again with all of them.",
    "export": "Pays until the ledger has as many entries as there are runs, downloads it\n"
    "as CSV from a new gateway, and reads that gateway's peak memory.",
    "redis": "Compares Redis's memory before the first run with that after the last has\n"
    "been written and its dedupe entry has expired.",
    "order": "Loads the order workflow with history on and off, in alternate turns.",
}


def main() -> None:
    arguments = parse_arguments()
    # Exiting by an exception stops the servers, which the signal's default action would not.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Stopped by SIGTERM."))
    missed = []
    for database in [arguments.database] if arguments.database else DATABASES:
        print(f"## {database}\n\n{HEADING}", flush=True)
        for figure in measure(database, arguments):
            print(figure.markdown(), flush=True)
            if figure.is_missed:
                missed.append(f"Missed on {database}: {figure.name}")
        print()
    print("\n".join(missed) or "Every figure meets its target.")
    sys.exit(1 if missed else 0)


def measure(database: str, arguments: argparse.Namespace) -> Iterator[Figure]:
    if chosen := set(arguments.figures) - {"order"}:
        yield from stored_runs.measure(database, arguments.runs, chosen)
    if "order" in arguments.figures:
        yield order.measure(database, Effort(arguments.seconds, arguments.rounds))


def parse_arguments() -> argparse.Namespace:
    lines = (f"{name:8}" + text.replace("\n", "\n" + 8 * " ") for name, text in FIGURES.items())
    parser = argparse.ArgumentParser(
        prog="tests/bench/history.sh",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="\n".join([*lines, "\nThe first four share one filling of each database."]),
    )
    parser.add_argument("figures", nargs="*", help="any of those below (default: all)")
    parser.add_argument(
        "--runs", type=int, default=1_000_000, metavar="N", help="runs to store (default: 1000000)"
    )
    parser.add_argument("--database", choices=DATABASES, help="only this one (default: both)")
    parser.add_argument("--seconds", type=int, default=10, help="how long a turn of `order` lasts")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each of its sides takes")
    arguments = parser.parse_args()
    arguments.figures = arguments.figures or list(FIGURES)
    if unknown := set(arguments.figures) - set(FIGURES):
        parser.error(f"no such figure: {', '.join(sorted(unknown))}")
    if arguments.runs < 1_000 or arguments.runs % 1_000:
        parser.error("--runs must be a multiple of 1000")
    if "order" in arguments.figures and not shutil.which("wrk"):
        parser.error("the figure `order` needs wrk, which is not installed")
    return arguments


main()
