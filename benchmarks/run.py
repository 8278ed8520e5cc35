"""Times every feature through each interface, on small and large inputs. Use an idle machine.

    python benchmarks/run.py [PART ...] [--folder DIR]

One JSON line is printed a measurement. `first` is the first call's seconds, with compiling;
`seconds` a later call's, or a whole command's; `growth` those against the size before, which is a
tenth; and `megabytes` the process's peak memory so far.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import commands

HERE = Path(__file__).parent


# This process never imports TensorFlow, since a child's peak memory starts from its parent's.
def script(name: str, *words: object) -> None:
    subprocess.run([sys.executable, HERE / f"{name}.py", *map(str, words)], check=True)


def python(*features: str) -> Callable[[Path], None]:
    def part(folder: Path) -> None:
        for feature in features:
            script("library", feature, commands.addition_run(folder))

    return part


def memory(folder: Path) -> None:
    commands.memory_models(folder)
    script("memory", folder)


PARTS: dict[str, Callable[[Path], None]] = {
    "commands": commands.small_inputs,
    "files": commands.files,
    "long-traces": commands.long_traces,
    "data": python("datasets", "files"),
    "losses": python("annotated", "linear", "any-order", "paper", "ctc"),
    "lattices": lambda _: script("lattices"),
    "models": python("fit", "solve", "step", "parse", "export"),
    "serving": lambda folder: script("serving", commands.addition_export(folder)),
    "scripts": lambda _: script("scripts", "speed"),
    "tables": lambda _: script("tables"),
    "memory": memory,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--folder", type=Path, help="keep the models here, and use them again")
    options = parser.parse_args()
    if unknown := set(options.parts) - PARTS.keys():
        parser.error(f"there is no part {unknown.pop()}")
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.folder or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        for part in options.parts or PARTS:
            PARTS[part](folder)


if __name__ == "__main__":
    main()
