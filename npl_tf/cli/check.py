"""Check that a task's sampler, expert, world and Spec agree."""

import argparse

import npl_tf
from npl_tf.cli import common, tasks


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK", help=tasks.TASK_HELP)
    common.add_settings_argument(parser)


def main(options: argparse.Namespace) -> None:
    task = tasks.find_task(options.task, options.set)
    npl_tf.check_task(task)
    print(f"{task.name}: ok")
