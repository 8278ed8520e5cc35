"""Draw an NTM's read and write weightings over time, or several runs' validation curves."""

import argparse
from pathlib import Path

from npl_tf.cli.memory import shared
from npl_tf.errors import InputError
from npl_tf.runs.folder import RunFolder

_MOST_CELLS = 2**23


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("models", nargs="+", metavar="DIR", help="one NTM, or several run folders to compare")
    add("--out", required=True, metavar="PICTURE", help="a .png or .svg file")
    shared.add_problem_arguments(parser)


def main(options: argparse.Namespace) -> None:
    from npl_tf import plots

    if len(options.models) > 1:
        records = {path: RunFolder(path).read_record() for path in options.models}
        for path, record in records.items():
            if "curriculum" not in record:
                raise InputError(f"{path} is not a folder that `npl memory train` wrote")
        names = [Path(path).name for path in records]
        names = names if len(set(names)) == len(names) else list(records)
        histories = [record["history"] for record in records.values()]
        plots.save_runs(dict(zip(names, histories, strict=True)), options.out)
        return
    model, record = shared.open_model(options.models[0], options.memory_rows)
    if not hasattr(model, "weightings"):
        raise InputError("only an NTM has weightings; name several runs to compare their curves")
    import tensorflow as tf

    task, level = shared.task_and_level(options, record)
    (example,) = task.split("test", 1, level, options.seed)
    if len(example["inputs"]) * model.core.memory_rows * model.core.heads > _MOST_CELLS:
        raise InputError(f"steps × rows × heads is over {_MOST_CELLS:,}; draw a smaller --length")
    batch = {"inputs": tf.constant(example["inputs"][None])}
    outputs = model.call(batch)["probabilities"][0].numpy() * example["mask"][:, None]
    plots.save_weightings(
        example["inputs"], outputs, model.weightings(batch)[0].numpy(), options.out
    )
