"""Run the paper's experiments and ours, and draw their results."""

import argparse
import os
from pathlib import Path

from npl_tf.cli import common
from npl_tf.errors import InputError
from npl_tf.reproduce.experiments import NAMES, Protocol


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("names", nargs="*", metavar="EXPERIMENT", help=f"{', '.join(NAMES)}; by default all")
    add("--out", required=True, metavar="DIR", help="for the results; runs that are there are kept")
    scale = parser.add_mutually_exclusive_group()
    scale.add_argument("--quick", action="store_true", help="one seed and few steps: minutes")
    scale.add_argument(
        "--paper", action="store_true", help="the paper's points, seeds and preset: months of CPU"
    )
    add("--preset", choices=["default", "paper"], help="how NPL and NPI train in the two figures")
    add("--seeds", type=common.at_least(1), metavar="N", help="in place of each experiment's own")
    add("--jobs", type=common.at_least(1), metavar="N", help="processes, of up to 2 GB each")
    add("--draw-only", action="store_true", help="train nothing, and draw DIR's JSON files again")


def main(options: argparse.Namespace) -> None:
    names, folder = options.names or NAMES, Path(options.out)
    if unknown := [name for name in names if name not in NAMES]:
        raise InputError(f"there is no experiment {unknown[0]!r}; use {', '.join(NAMES)}")

    from npl_tf.files.writing import read_record
    from npl_tf.plots import save_comparison
    from npl_tf.reproduce.runner import Runner
    from npl_tf.reproduce.statistics import SUCCESS
    from npl_tf.reproduce.tables import tables
    from npl_tf.reproduce.worker import FORMAT_VERSION

    if not options.draw_only:
        preset = options.preset or ("paper" if options.paper else "default")
        protocol = Protocol(options.quick, options.paper, preset, options.seeds)
        Runner(folder, protocol, options.jobs or min(os.cpu_count() or 1, 4)).run(names)
    for name in names:
        results = read_record(folder / f"{name}.json", FORMAT_VERSION, "run without --draw-only")
        save_comparison(results, folder / f"{name}.png", SUCCESS)
        print(tables(results), end="\n\n")
