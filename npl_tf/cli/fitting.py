"""What the commands that train share."""

import argparse
import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

import npl_tf
from npl_tf.cli import common
from npl_tf.errors import TrainingError
from npl_tf.files.writing import replacing
from npl_tf.runs.folder import RunFolder

if TYPE_CHECKING:
    from npl_tf.training.driver import Driver


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    add, at_least = parser.add_argument, common.at_least
    add("--out", required=True, metavar="DIR", help="the run folder; a stopped run there resumes")
    add("--overwrite", action="store_true", help="replace the model that is in DIR")
    add("--seed", type=at_least(0), default=0, metavar="N", help="fixes weights and batches")
    add("--steps", type=at_least(1), metavar="N", help="train for one round of about N steps")
    add("--learning-rate", type=float, metavar="R", help="in place of the preset's")


@contextlib.contextmanager
def claiming(folder: RunFolder, overwrite: bool) -> Iterator[None]:
    """Has the folder to itself, or refuses it."""
    with folder.locked():
        if not overwrite:
            folder.require_free()
        yield


def fit(model: Any, recipe: Any, folder: RunFolder, score: str) -> None:
    """Trains, with a progress bar that shows the validation score of that name."""
    import keras

    def begin(*_: Any) -> None:
        bar.total = recipe.round_end
        bar.set_description(recipe.stage)

    def end(_: int, logs: dict[str, float]) -> None:
        shown = f"loss {logs['loss']:.3f}, {score} {logs[f'val_{score}']:.0%}"
        bar.set_postfix_str(shown, refresh=False)
        bar.update(recipe.steps_done - bar.n)

    try:
        with tqdm(initial=recipe.steps_done, total=recipe.round_end, unit=" steps") as bar:
            recipe.run(model, recipe.dataset, keras.callbacks.LambdaCallback(begin, end))
    except TrainingError as error:
        if not (recipe.is_chief and recipe.progress.best_weights):
            raise
        # Not as model.keras, which may be a finished model that this run was to replace.
        with replacing(folder.best) as temporary:
            model.save(temporary)
        raise TrainingError(
            f"{error}, and choose another --out. The best weights so far are in {folder.best}"
        ) from error


def save(model: Any, recipe: Driver, options: argparse.Namespace, facts: dict[str, Any]) -> None:
    """Finishes the run folder, whose record gets the `facts` too."""
    from npl_tf.runs import models

    settings = {key: value for key, value in vars(options).items() if key not in ("main", "out")}
    record = {"npl_tf": npl_tf.__version__, "settings": settings}
    models.save(
        RunFolder(options.out), model, {**record, "history": recipe.progress.history, **facts}
    )
