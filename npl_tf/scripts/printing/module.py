"""A script as a Python module that needs only the standard library.

The user's text enters the module in two ways only: as a string literal, or reduced to the letters
and digits of an identifier. None of it is in a comment or docstring.
"""

import ast
import builtins
import inspect
import keyword
import re
import unicodedata
from collections.abc import Container, Iterable, Iterator, Sequence

from npl_tf.scripts.expressions import ARITHMETIC, Expression
from npl_tf.scripts.printing import runtime
from npl_tf.scripts.printing.blocks import reads
from npl_tf.scripts.printing.notation import (
    ATOM,
    CHOICE,
    INDENT,
    Line,
    Notation,
    Text,
    distinct,
    flags_of,
    quoted,
)
from npl_tf.scripts.printing.statements import Act
from npl_tf.scripts.printing.structure import structure
from npl_tf.scripts.script import Doubt, Program, Script
from npl_tf.traces.spec import Field, Spec
from npl_tf.traces.trace import OP

_DOCSTRING = '''"""A program that npl_tf learned from demonstrations. It needs Python 3.10 or later.

    executor = Executor()
    while operation := executor.step(observe()):
        perform(operation.name, *operation.args)

Afterwards `executor.status[0]` says how the run ended. Unless `executor.doubts[0]` is None, it met
a case that training left open, and may have gone wrong.

Each program below yields its operations and calls. `seen` always holds the latest observation.
The `_check` functions only look for open cases, and never change what a program does.
"""'''

_RESERVED = {*keyword.kwlist, *vars(runtime), "Executor", "seen"}
_BUILTINS_IN_PROGRAMS = {"abs", "float", "max", "min", "range"}


def python_module(script: Script, spec: Spec) -> str:
    """The source of a module whose `Executor` acts as `npl_tf.Executor` does with this script."""
    free = script.free_fields()
    notation = _Python(spec.fields, free)
    names = distinct(map(_identifier, script.programs), _RESERVED | vars(builtins).keys())
    functions = list(map(notation.function, names, script.programs.values(), strict=True))
    checks = [f"def {name}{rest}" for rest, name in notation.checks.items()]
    checks[:1] = [f"# Cases that training left open.\n\n\n{first}" for first in checks[:1]]
    executor = [
        "class Executor(BaseExecutor):",
        *_table("programs", zip(script.programs, names, strict=True)),
        *_table("fields", ((f.name, _field(f, f.name in free, notation)) for f in spec.fields)),
    ]
    imports, support = _runtime_source()
    sections = [f"{_DOCSTRING}\n\n{imports}", *functions, *checks, support, "\n".join(executor)]
    return "\n\n\n".join(sections) + "\n"


class _Python(Notation):
    """Writes the functions of one module.

    Attributes:
        checks: The name of each function that holds doubts, by the rest of its source.
    """

    ABSENT = "None"

    def __init__(self, fields: Sequence[Field], free: Container[str]) -> None:
        super().__init__([], flags_of(field for field in fields if field.name not in free))
        self._numbers = {f.name for f in fields if f.required and not (f.categories or f.shape)}
        self.checks: dict[str, str] = {}

    def function(self, name: str, program: Program) -> str:
        arity, variables, body = structure(program, doubts=True)
        self.variables = distinct(map(_identifier, variables), _RESERVED | _BUILTINS_IN_PROGRAMS)
        lines = list(self.lines(body, 1))
        if not any(line.text.startswith("yield ") for line in lines):
            lines.append(Line(1, "yield from ()"))
        return "\n".join([f"def {name}{self._parameters(range(arity))}:", *map(str, lines)])

    def check(self, doubts: Sequence[Doubt], depth: int) -> Iterator[Line]:
        """In a function of their own, since there are often more doubts than actions."""
        parameters = self._parameters(sorted(reads(*(doubt.test for doubt in doubts))))
        source = "\n".join([f"{parameters}:", *map(str, super().check(doubts, 1))])
        # No identifier that is made from a user's name starts with "_".
        name = self.checks.setdefault(source, f"_check_{len(self.checks) + 1}")
        yield Line(depth, f"yield from {name}{parameters}")

    def action(self, act: Act) -> str:
        args = [quoted(act.name), *map(self.value, act.args)]
        args += [f"optional={list(act.optional)}"] * bool(act.optional)
        return f"yield {'op' if act.kind == OP else 'call'}({', '.join(args)})"

    def doubt(self, reason: str) -> str:
        return f"yield doubt({quoted(reason)})"

    def field(self, name: str, indices: list[str]) -> str:
        whole = f"seen[{quoted(name)}]"
        return f"cell({whole}, [{', '.join(indices)}])" if indices else whole

    def place(self, name: str, value: str, axis: int, channel: Sequence[int]) -> str:
        args = [self.field(name, []), value] + [str(list(channel))] * bool(channel)
        return f"place({', '.join(args)})[{axis}]"

    def number(self, expression: Expression, binding: int = CHOICE) -> str:
        if self._is_number(expression):
            return self.value(expression, binding)
        return f"number({self.value(expression)})"

    def division(self, sign: str, a: Expression, b: Expression) -> Text:
        if self._is_number((sign, a, b)):
            return super().division(sign, a, b)
        function = "quotient" if sign == "//" else "remainder"
        return f"{function}({self.number(a)}, {self.number(b)})", ATOM

    def _parameters(self, variables: Iterable[int]) -> str:
        return f"({', '.join(['seen', *(self.variables[index] for index in variables)])})"

    def _is_number(self, expression: Expression) -> bool:
        match expression:
            case "const", value:
                return type(value) in (int, float)
            case "field", name:
                return name in self._numbers
            case "//" | "%", _, divisor:
                return divisor[0] == "const" and self._is_number(divisor) and divisor[1] != 0
        return expression[0] in ARITHMETIC


def _identifier(name: str) -> str:
    """Python compares identifiers in the form NFKC, so two that differ here differ there too."""
    name = re.sub(r"\W+", "_", unicodedata.normalize("NFKC", name)).strip("_")
    if not (name.isidentifier() and unicodedata.is_normalized("NFKC", name)):
        name = "name_" + re.sub(r"\W", "", name, flags=re.ASCII)
    return name


def _table(name: str, rows: Iterable[tuple[str, str]]) -> list[str]:
    lines = [f"{INDENT * 2}{quoted(key)}: {value}," for key, value in rows]
    return [f"{INDENT}{name} = {{", *lines, f"{INDENT}}}"]


def _field(field: Field, free: bool, notation: Notation) -> str:
    options = []
    if field.categories and (free or field.open):
        options.append("text=True")
    elif field.categories:
        categories = map(notation.literal, field.categories)
        options.append(f"categories=[{', '.join(categories)}]")
    options += [f"shape={list(field.shape)}"] * bool(field.shape)
    return f"Field({', '.join(options + ['required=True'] * field.required)})"


def _runtime_source() -> tuple[str, str]:
    """The imports of `runtime`, and its code with the definitions of what it takes from npl_tf."""
    source = inspect.getsource(runtime)
    nodes = [n for n in ast.parse(source).body if isinstance(n, ast.Import | ast.ImportFrom)]
    imports, constants, definitions = [], [], []
    for node in nodes:
        if not ast.unparse(node).startswith("from npl_tf"):
            imports.append(ast.unparse(node))
            continue
        for name in (alias.name for alias in node.names):
            value = getattr(runtime, name)
            if inspect.isfunction(value) or inspect.isclass(value):
                definitions.append(inspect.getsource(value).strip())
            else:
                constants.append(f"{name} = {value!r}")
    heading = "# What follows runs the programs. Only the last class depends on them.\n\n"
    code = "\n".join(source.splitlines()[nodes[-1].end_lineno :]).strip()
    return "\n".join(imports), "\n\n\n".join([heading + "\n".join(constants), *definitions, code])
