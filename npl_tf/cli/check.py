"""Check that a task's sampler, expert, world and Spec agree."""

import argparse

import npl_tf
from npl_tf.cli import common


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK", help=common.TASK_HELP)


def main(options: argparse.Namespace) -> None:
    task = common.find_task(options.task)
    npl_tf.check_task(task)
    print(f"{task.name}: ok")
