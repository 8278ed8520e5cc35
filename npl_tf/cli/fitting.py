"""What the commands that train share."""

import argparse
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

import npl_tf
from npl_tf.cli import common
from npl_tf.runs.folder import RunFolder

if TYPE_CHECKING:
    from npl_tf.training.resumable import Resumable


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    add, at_least = parser.add_argument, common.at_least
    add("--out", required=True, metavar="DIR", help="the run folder; a stopped run there resumes")
    add("--overwrite", action="store_true", help="replace the model that is in DIR")
    add("--seed", type=at_least(0), default=0, metavar="N", help="fixes weights and batches")
    add("--steps", type=at_least(1), metavar="N", help="train for one round of about N steps")
    add("--learning-rate", type=float, metavar="R", help="in place of the preset's")


def fit(model: Any, recipe: "Resumable", folder: RunFolder, score: str) -> None:
    """Trains, with a progress bar that shows the validation score of that name."""
    import keras

    def begin(*_: Any) -> None:
        bar.total = recipe.round_end
        bar.set_description(recipe.stage)

    def end(_: int, logs: dict[str, float]) -> None:
        shown = f"loss {logs['loss']:.3f}, {score} {logs[f'val_{score}']:.0%}"
        bar.set_postfix_str(shown, refresh=False)
        bar.update(recipe.steps_done - bar.n)

    if recipe.is_chief:
        folder.path.mkdir(parents=True, exist_ok=True)
    callbacks = [*recipe.callbacks, keras.callbacks.LambdaCallback(begin, end)]
    with tqdm(initial=recipe.steps_done, total=recipe.round_end, unit=" steps") as bar:
        model.fit(
            recipe.dataset, epochs=recipe.epochs, callbacks=callbacks, shuffle=False, verbose=0
        )


def save(
    model: Any, recipe: "Resumable", options: argparse.Namespace, facts: dict[str, Any]
) -> None:
    """Finishes the run folder, whose record gets the `facts` too."""
    from npl_tf.runs import models

    folder = RunFolder(options.out)
    if not options.overwrite:
        folder.require_free()  # another run may have finished there meanwhile
    settings = {key: value for key, value in vars(options).items() if key not in ("main", "out")}
    record = {"npl_tf": npl_tf.__version__, "settings": settings}
    models.save(folder, model, {**record, "history": recipe.progress.history, **facts})
