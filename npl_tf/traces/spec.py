"""What a model may see and do: observation fields, operations and programs."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from npl_tf.errors import InputError
from npl_tf.traces.trace import Value

QUANTITY, CATEGORY = "quantity", "category"


def value_key(value: Any) -> tuple[bool, Any]:
    """A dictionary key for a value. Python alone would take `True` for `1`."""
    return isinstance(value, bool), value


def index_values(values: Iterable[Any]) -> dict[tuple[bool, Any], int]:
    return {value_key(value): index for index, value in enumerate(values)}


def _some(values: Sequence[Any]) -> str:
    shown = " ".join(f"{value!r:.24}" for value in values[:6])
    return f"{shown} and {len(values) - 6} more" if len(values) > 6 else shown


def _require_distinct(what: str, values: Sequence[Any]) -> None:
    if not values or len(index_values(values)) < len(values):
        raise InputError(f"{what} must be distinct and at least one, got {list(values)}")


@dataclasses.dataclass(frozen=True)
class Field:
    """One named part of an observation. Any field, or any cell of it, may be absent.

    Attributes:
        name: The key in an observation.
        categories: The values of a category. Empty for a quantity.
        low, high: A quantity's usual range. It sets the scale and is no limit.
        shape: `()` for one value, one axis for a vector, more for a grid.
    """

    name: str
    _: dataclasses.KW_ONLY
    categories: Sequence[Any] = ()
    low: float = 0.0
    high: float = 1.0
    shape: Sequence[int] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "categories", tuple(self.categories))
        object.__setattr__(self, "shape", tuple(self.shape))
        if self.categories:
            _require_distinct(f"the categories of field {self.name!r}", self.categories)
        if not self.low <= self.high:
            raise InputError(f"field {self.name!r} needs low <= high, got {self.low}, {self.high}")

    def __str__(self) -> str:
        kind = f"quantity from {self.low:g} to {self.high:g}"
        if self.categories:
            kind = f"category of {_some(self.categories)}"
        shape = f", shape {'x'.join(map(str, self.shape))}" if self.shape else ""
        return f"{self.name!r}: {kind}{shape}"

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @functools.cached_property
    def category_index(self) -> dict[tuple[bool, Any], int]:
        return index_values(self.categories)


@dataclasses.dataclass(frozen=True)
class Symbol:
    """An operation or a program, with the values that each argument slot may take."""

    name: str
    slots: Sequence[Sequence[Value]] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "slots", tuple(tuple(slot) for slot in self.slots))
        for slot in self.slots:
            _require_distinct(f"the values of each argument of {self.name!r}", slot)

    def __str__(self) -> str:
        slots = f"({'; '.join(map(_some, self.slots))})" if self.slots else ""
        return f"{self.name!r}{slots}"


@dataclasses.dataclass(frozen=True)
class Spec:
    """The vocabulary of a task. The first program is the default top-level one."""

    fields: Sequence[Field]
    operations: Sequence[Symbol]
    programs: Sequence[Symbol]

    def __post_init__(self) -> None:
        for part in ("fields", "operations", "programs"):
            members = tuple(getattr(self, part))
            object.__setattr__(self, part, members)
            if members or part != "fields":
                _require_distinct(f"the names of the {part}", [m.name for m in members])

    @functools.cached_property
    def observation_size(self) -> int:
        """The width of an observation's row: every field's cells, in order."""
        return sum(field.size for field in self.fields)

    @functools.cached_property
    def columns(self) -> list[tuple[Field, slice]]:
        """Each field with its part of an observation's row."""
        ends = itertools.accumulate(field.size for field in self.fields)
        return [(f, slice(end - f.size, end)) for f, end in zip(self.fields, ends, strict=True)]

    @functools.cached_property
    def num_features(self) -> int:
        """The width of an observation with its categories one-hot and its absence flags."""
        return sum(field.size * (max(len(field.categories), 1) + 1) for field in self.fields)

    def fewer_if_wide(self, num_steps: int) -> int:
        """Scales a batch's number of steps down, so that wide observations cost no more memory."""
        cells_in_grids = sum(field.size for field in self.fields if len(field.shape) > 1)
        return num_steps // (1 + (self.num_features + 64 * cells_in_grids) // 512)

    @functools.cached_property
    def num_slots(self) -> int:
        return max(len(symbol.slots) for symbol in (*self.operations, *self.programs))

    @property
    def action_size(self) -> int:
        """The width of an action's row: kind, name, then one column a slot."""
        return 2 + self.num_slots

    def __str__(self) -> str:
        lines = [f"field {field}" for field in self.fields]
        lines.append("operations " + ", ".join(map(str, self.operations)))
        return "\n".join([*lines, "programs " + ", ".join(map(str, self.programs))])

    def get_config(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def of(cls, spec: "Spec | Mapping[str, Any]") -> "Spec":
        """Takes a Spec or the result of its `get_config`."""
        if isinstance(spec, Spec):
            return spec
        return cls(
            fields=[Field(**field) for field in spec["fields"]],
            operations=[Symbol(**symbol) for symbol in spec["operations"]],
            programs=[Symbol(**symbol) for symbol in spec["programs"]],
        )
