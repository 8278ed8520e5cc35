"""What a model may see and do: observation fields, operations and programs."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from npl_tf.errors import InputError

QUANTITY, CATEGORY = "quantity", "category"


@dataclasses.dataclass(frozen=True)
class Placeholder:
    """An entry of a vocabulary that stands for values too many to list.

    A slot that takes "bot" or any e-mail address has the entries `"bot"`, `Placeholder("email")`
    for whatever the field `email` holds at that step, and `OTHER` for every other value.
    """

    copies: str | None = None

    def __repr__(self) -> str:
        return "<another value>" if self.copies is None else f"<field {self.copies!r}>"


OTHER = Placeholder()


def constants(entries: Sequence[Any]) -> list[Any]:
    """A vocabulary's plain values. They come before its placeholders."""
    return [entry for entry in entries if not isinstance(entry, Placeholder)]


def copies(entries: Sequence[Any]) -> list[tuple[int, str]]:
    """The index of each entry that copies a field, and that field's name."""
    return [
        (index, entry.copies)
        for index, entry in enumerate(entries)
        if isinstance(entry, Placeholder) and entry.copies is not None
    ]


def value_key(value: Any) -> tuple[bool, Any]:
    """A dictionary key for a value. Python alone would take `True` for `1`."""
    return isinstance(value, bool), value


def index_values(values: Iterable[Any]) -> dict[tuple[bool, Any], int]:
    return {value_key(value): index for index, value in enumerate(values)}


def _some(entries: Sequence[Any]) -> str:
    values = constants(entries)
    more = [f"and {len(values) - 6} more"] * (len(values) > 6)
    shown = [f"{value!r:.24}" for value in values[:6]]
    return " ".join([*shown, *more, *map(repr, entries[len(values) :])])


def _entries(values: Iterable[Any]) -> tuple[Any, ...]:
    """In a config, a placeholder is a dictionary."""
    return tuple(Placeholder(**v) if isinstance(v, Mapping) else v for v in values)


def _require_distinct(what: str, values: Sequence[Any]) -> None:
    if not values or len(index_values(values)) < len(values):
        raise InputError(f"{what} must be distinct and at least one, got {list(values)}")


@dataclasses.dataclass(frozen=True)
class Field:
    """One named part of an observation.

    Attributes:
        name: The key in an observation.
        categories: The values of a category. Empty for a quantity.
        low, high: A quantity's usual range. It sets the scale and is no limit.
        shape: `()` for one value, one axis for a vector, more for a grid.
        required: Whether it is an error for the whole field to be absent. Single cells may be.
        origin: Subtracted from a quantity before it becomes float32, which alone cannot tell
            timestamps apart.
        open: Whether its values hardly repeat, like free text, ids and measurements. The
            categories of an open field end in `OTHER`, so none is unknown.
    """

    name: str
    _: dataclasses.KW_ONLY
    categories: Sequence[Any] = ()
    low: float = 0.0
    high: float = 1.0
    shape: Sequence[int] = ()
    # These stay out of `repr`, by which stored checkpoints and served states know their Spec.
    required: bool = dataclasses.field(default=False, repr=False, compare=False)
    origin: float = dataclasses.field(default=0, repr=False)
    open: bool = dataclasses.field(default=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "categories", _entries(self.categories))
        if self.open and self.categories and OTHER not in self.categories:
            object.__setattr__(self, "categories", (*self.categories, OTHER))
        object.__setattr__(self, "open", self.open or OTHER in self.categories)
        object.__setattr__(self, "shape", tuple(self.shape))
        if self.categories:
            _require_distinct(f"the categories of field {self.name!r}", self.categories)
        if not self.low <= self.high:
            raise InputError(f"field {self.name!r} needs low <= high, got {self.low}, {self.high}")

    def __str__(self) -> str:
        kind = f"quantity from {self.low:.15g} to {self.high:.15g}"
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
    slots: Sequence[Sequence[Any]] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "slots", tuple(map(_entries, self.slots)))
        for slot in self.slots:
            _require_distinct(f"the values of each argument of {self.name!r}", slot)

    def __str__(self) -> str:
        slots = f"({'; '.join(map(_some, self.slots))})" if self.slots else ""
        return f"{self.name!r}{slots}"

    @functools.cached_property
    def open_slots(self) -> tuple[bool, ...]:
        """For each slot, whether it takes any value. See `Placeholder`."""
        return tuple(OTHER in slot for slot in self.slots)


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
        """How many steps a batch may hold: `num_steps`, or fewer if observations are large."""
        cells_in_grids = sum(field.size for field in self.fields if len(field.shape) > 1)
        return num_steps // (1 + (self.num_features + 64 * cells_in_grids) // 512)

    @functools.cached_property
    def num_slots(self) -> int:
        return max(len(symbol.slots) for symbol in (*self.operations, *self.programs))

    @functools.cached_property
    def has_open_slots(self) -> bool:
        return any(any(symbol.open_slots) for symbol in (*self.operations, *self.programs))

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
    def of(cls, spec: Spec | Mapping[str, Any]) -> Spec:
        """Takes a Spec or the result of its `get_config`."""
        if isinstance(spec, Spec):
            return spec
        return cls(
            fields=[Field(**field) for field in spec["fields"]],
            operations=[Symbol(**symbol) for symbol in spec["operations"]],
            programs=[Symbol(**symbol) for symbol in spec["programs"]],
        )
