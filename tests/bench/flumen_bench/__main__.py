"""Runs the chosen scenarios and prints their rows as one Markdown table."""

import argparse
import sys

from .scenarios import SCENARIOS
from .table import HEADING, Effort, Row


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/bench/run.sh")
    parser.add_argument(
        "scenarios", nargs="*", help=f"any of: {', '.join(SCENARIOS)} (default: all)"
    )
    parser.add_argument("--seconds", type=int, default=5, help="how long each load lasts")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each side takes")
    arguments = parser.parse_args()
    if unknown := set(arguments.scenarios) - set(SCENARIOS):
        parser.error(f"no such scenario: {', '.join(sorted(unknown))}")

    print(HEADING, flush=True)
    for name in arguments.scenarios or SCENARIOS:
        print(f"{name}...", file=sys.stderr)
        rows: list[Row] = SCENARIOS[name](Effort(arguments.seconds, arguments.rounds))
        print("\n".join(row.markdown() for row in rows), flush=True)


main()
