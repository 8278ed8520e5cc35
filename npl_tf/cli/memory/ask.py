"""Answer a question about a story, and print the sentences that the answer rests on."""

import argparse

from npl_tf.cli.memory import shared
from npl_tf.errors import InputError
from npl_tf.files.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="DIR", help=shared.MODEL_HELP)
    add("story", metavar="STORY_FILE", help="plain sentences, or numbered bAbI lines")
    add("question", metavar="QUESTION", help='such as "Where is the milk?"')


def main(options: argparse.Namespace) -> None:
    model, _ = shared.open_model(options.model)
    if not hasattr(model, "ask"):
        raise InputError(f"{options.model} is not a model of the task qa")
    from npl_tf.memory.tasks.babi import read_story

    story = read_story(options.story)
    answer, supports = model.ask(story, options.question.encode(errors="replace").decode())
    print("\n".join(map(printable, [answer, *(story[index] for index in supports)])))
