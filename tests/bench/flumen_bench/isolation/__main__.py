"""Runs the chosen scenarios, prints each one's figures, and fails if any is over its limit."""

import argparse
import signal
import sys
import time

from .runner import run
from .scenarios import SCENARIOS


def main() -> None:
    arguments = parse_arguments()
    # Exiting by an exception stops the servers, which the signal's default action would not.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Stopped by SIGTERM."))
    failed = []
    for name in arguments.scenarios or SCENARIOS:
        print(f"## {name}\n\n{SCENARIOS[name].description}\n", flush=True)
        began = time.monotonic()
        report = run(SCENARIOS[name], arguments.scale)
        verdict = "passed" if report.has_passed else "FAILED"
        print(f"{report.markdown()}\n\n{name} {verdict} in {time.monotonic() - began:.0f} s.\n")
        if not report.has_passed:
            failed.append(name)
    if arguments.scale != 1:
        print(f"The counts were multiplied by {arguments.scale:g}.")
    print(f"Failed: {' '.join(failed)}" if failed else "Every figure is within its limit.")
    sys.exit(1 if failed else 0)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tests/bench/tenants.sh",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="\n".join(f"{name:13} {each.description}" for name, each in SCENARIOS.items()),
    )
    parser.add_argument("scenarios", nargs="*", help="any of those below (default: all)")
    parser.add_argument(
        "--scale", type=float, default=1, metavar="F", help="shrinks the counts, for a quick look"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.scenarios) - set(SCENARIOS):
        parser.error(f"no such scenario: {', '.join(sorted(unknown))}")
    if not 0 < arguments.scale <= 1:
        parser.error("--scale must be over 0 and at most 1")
    return arguments


main()
