"""The command line."""

import argparse
import random
from pathlib import Path


def new_folder(text):
    folder = Path(text).resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise argparse.ArgumentTypeError(f"{text} is not an empty folder")
    if folder.is_relative_to("/run"):
        raise argparse.ArgumentTypeError("the run has a /run of its own, which ends with it")
    return folder


def parse():
    parser = argparse.ArgumentParser(
        prog="tests/chaos/run",
        description="Runs three nodes and real clients through random faults, and checks their history.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--seconds",
        type=int,
        default=0,
        metavar="N",
        help="go on with random faults until N seconds have passed; without it, each kind strikes once",
    )
    parser.add_argument(
        "--seed", type=int, default=random.randrange(1 << 32), metavar="S", help="repeat the faults of an earlier run"
    )
    parser.add_argument("--keep", type=new_folder, metavar="DIR", help="write logs and history there, and keep them")
    return parser.parse_args()


if __name__ == "__main__":
    parse()
