"""Write a task's demonstrations as a trace file."""

import argparse

import npl_tf
from npl_tf.cli import common, tasks


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("task", metavar="TASK", help=tasks.TASK_HELP)
    add("--out", metavar="FILE", help="write here, not to stdout; .gz compresses")
    add("--overwrite", action="store_true", help="replace FILE if it exists")
    common.add_data_arguments(parser)
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--split", choices=["train", "validation", "test"], default="train")
    common.add_size_argument(which, "in place of a split, new problems of this size")


def main(options: argparse.Namespace) -> None:
    task = tasks.find_task(options.task, options.set)

    from npl_tf.tasks.demonstrations import make_examples, make_split, unseen_problems

    if options.size is None:
        examples = make_split(
            task,
            options.split,
            seed=options.data_seed,
            traces=options.traces,
            annotated=options.annotated,
        )
    else:
        seed = options.data_seed
        problems = unseen_problems(
            task, options.size, options.traces or 100, seed=seed, data_seed=seed
        )
        examples = make_examples(task, problems, options.annotated)
    common.emit_traces(map(npl_tf.Codec(task.spec).decode, examples), options.out)
