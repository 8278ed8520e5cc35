"""The `npl` command. Each subcommand imports TensorFlow only once it runs."""

import argparse
import logging
import os
import sys
import warnings
from typing import NoReturn

from absl import app, flags
from absl import logging as absl_logging
from absl.flags import argparse_flags

import npl_tf
from npl_tf.cli import (
    check,
    convert,
    data,
    evaluate,
    explain,
    export,
    memory,
    outline,
    parse,
    reproduce,
    run,
    show,
    suggest,
    train,
)
from npl_tf.cli.common import add_commands, say
from npl_tf.cli.environment import configure_tensorflow
from npl_tf.cli.overwriting import require_nothing_lost
from npl_tf.errors import InputError, TrainingError

_COMMANDS = {
    "train": train,
    "run": run,
    "eval": evaluate,
    "parse": parse,
    "suggest": suggest,
    "outline": outline,
    "show": show,
    "explain": explain,
    "export": export,
    "convert": convert,
    "data": data,
    "check": check,
    "reproduce": reproduce,
    "memory": memory,
}


class _Parser(argparse_flags.ArgumentParser):
    def __init__(self, **options: object) -> None:
        super().__init__(**options, inherited_absl_flags=None, suggest_on_error=True)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"npl: error: {message}; see `{self.prog} --help`\n")


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say("warning: " * (record.levelno >= logging.WARNING) + record.getMessage())


def _parse_flags(argv: list[str]) -> argparse.Namespace:
    parser = _Parser(prog="npl", description="Learn hierarchical programs from demonstrations.")
    parser.add_argument("--version", action="version", version=npl_tf.__version__)
    add_commands(parser, _COMMANDS)
    flags.FLAGS(argv[:1])
    return parser.parse_args(argv[1:])


def _run(options: argparse.Namespace) -> int:
    configure_tensorflow()
    # As on stderr, text that the locale cannot spell becomes an escape.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    logging.getLogger("tensorflow").addFilter(lambda record: record.levelno >= logging.ERROR)
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    absl_logging.set_verbosity(absl_logging.ERROR)
    warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
    logger = logging.getLogger("npl_tf")
    logger.handlers, logger.propagate = [_Messages()], False
    logger.setLevel(logging.INFO)
    try:
        require_nothing_lost(vars(options))
        return options.main(options) or 0
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, TrainingError, OSError) as error:
        say(f"npl: error: {error}")
        return 1
    except KeyboardInterrupt:
        say("npl: interrupted")
        return 130


def main(argv: list[str] | None = None) -> None:
    app.run(_run, argv=argv, flags_parser=_parse_flags)
