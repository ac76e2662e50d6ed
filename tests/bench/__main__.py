"""Times preheat beside its peers, in one run on one machine. Exits 1 if a target is missed."""

import argparse
import contextlib
import sys

from bench import cases
from bench.rig import Rig


def main() -> int:
    parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(cases.ALL)}; else all but soak")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3, help="each figure is the median of this many")
    parser.add_argument("--minutes", type=float, default=60, help="how long the soak lasts")
    arguments = parser.parse_args()
    for name in set(arguments.cases) - set(cases.ALL):
        parser.error(f"unknown case {name}")
    with contextlib.ExitStack() as stack:
        rig = Rig(stack, arguments.rows, arguments.rounds, arguments.minutes)
        for name in arguments.cases or [name for name in cases.ALL if name != "soak"]:
            print(f"\n== {name}", flush=True)
            cases.ALL[name](rig)
    return 1 if rig.missed else 0


sys.exit(main())
