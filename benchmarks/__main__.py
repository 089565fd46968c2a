"""Runs every part, or those that are named, and prints one table."""

import argparse
import importlib

from benchmarks.figures import HEAD, row
from benchmarks.rig import Unavailable, open_rig

PARTS = ["cost"]


def run(part):
    print(row((f"**{part}**", "", "", "")), flush=True)
    try:
        with open_rig() as rig:
            for figure in importlib.import_module(f"benchmarks.{part}").measure(rig):
                print(row(figure.cells()), flush=True)
    except Unavailable as reason:
        print(row((f"not measured: {reason}", "", "", "")), flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    print(HEAD)
    for part in parser.parse_args().parts or PARTS:
        run(part)


main()
