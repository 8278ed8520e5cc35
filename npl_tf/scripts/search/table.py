"""One program's steps as a table: a row a step, and a column for each term that a rule may use.

A term is a value that a call can know: one of its arguments, an observed value, a count of its
own actions, or something that it saw or gave earlier. Rarer kinds of term cost more bits, so that
they are not used by coincidence.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from npl_tf.scripts.expressions import Expression, constant
from npl_tf.scripts.search.calls import RETURN_LABEL, Call, Keywords, Label, label_of
from npl_tf.traces.spec import Field, value_key

ABSENT_CODE = 0

# What a term costs before the choice among those of its kind.
_BITS = {"argument": 1, "field": 1.5, "given": 6, "count": 5, "start": 9, "earlier": 9}
_MOST_CELLS = 64  # of a vector or grid whose cells are terms each
_MOST_SEARCHED_CELLS = 2**12  # of one in which places are looked for
_MOST_REMEMBERED = 256
_MOST_TERMS = 768


class Variable(NamedTuple):
    """Something that a call remembers, and how its actions change it."""

    name: str
    updates: Mapping[Label, Expression]
    otherwise: Expression | None = None  # after any other action
    start: Expression | None = None


Place = Sequence[tuple[Expression, np.ndarray]]  # for each axis, an index and its value in each row


class Term(NamedTuple):
    expression: Expression
    kind: str
    bits: float
    codes: np.ndarray  # int [row]


class Table:
    """Values are stored as codes, which are equal where the values are.

    Attributes:
        labels: Those of the program's actions. `label` holds each row's index into it.
        variables: What `("variable", arity + i)` means in a term.
        terms: The cheapest first. `codes` is theirs, `[term, row]`.
        given: For each slot, the code of each row's argument there.
        call: Each row's call. A call's rows are adjacent, and in order.
        values, numbers: By code. Absent and text are 0 as numbers.
    """

    def __init__(
        self,
        calls: Sequence[Call],
        fields: Sequence[Field],
        keywords: Keywords,
    ) -> None:
        self._codes = {value_key(None): ABSENT_CODE}
        actions = [action for call in calls for action in call.actions]
        labels = [label_of(action, keywords) for action in actions]
        self.labels = list(dict.fromkeys([RETURN_LABEL, *labels]))
        self.label = np.array([*map({a: i for i, a in enumerate(self.labels)}.get, labels)], int)
        self.call = np.repeat(np.arange(len(calls)), [len(call.actions) for call in calls])
        self.given = self._slots([action.args for action in actions])
        self.variables: list[Variable] = []

        arguments = self._slots([call.args for call in calls])
        self.arity = len(arguments)
        terms = _priced(
            "argument", [(("variable", i), codes[self.call]) for i, codes in enumerate(arguments)]
        )
        observations = [seen for call in calls for seen in call.observations]
        cells = {
            field.name: self._cells(field, observations)
            for field in fields
            if field.size <= _MOST_SEARCHED_CELLS
        }
        places = [place for name, codes in cells.items() for place in self._places(name, codes)]
        terms += self._marked(cells, places) + self._history()
        # Where a grid has a marker, such as an agent, any other way into it is likely chance.
        marked = {cells[place[0][0][1]].shape[1:3] for place in places if len(place) > 1}
        plain = {name: codes for name, codes in cells.items() if codes.shape[1:3] not in marked}
        terms += self._single(plain, len(cells))
        terms += self._indexed(plain, [term for term in terms if term.expression[2:] == ()])
        observed = [term for term in terms if term.kind == "field"]
        terms += self._remembered(sorted(observed, key=lambda term: term.bits))

        self.terms = sorted(terms, key=lambda term: term.bits)[:_MOST_TERMS]
        self.bits = np.array([term.bits for term in self.terms])
        self.codes = np.array([t.codes for t in self.terms], np.int32).reshape(-1, len(actions))
        self.values = [value for _, value in self._codes]
        self.is_text = np.array([isinstance(value, str) for value in self.values])
        self.is_flag = np.array([isinstance(value, bool) for value in self.values])
        self.numbers = self._numbers()

    def _numbers(self) -> np.ndarray:
        return np.array([v if isinstance(v, int | float) else 0 for _, v in self._codes], float)

    def _encode(self, values: Sequence[Any]) -> np.ndarray:
        codes = self._codes
        return np.array([codes.setdefault(value_key(value), len(codes)) for value in values], int)

    def _slots(self, rows: Sequence[Sequence[Any]]) -> list[np.ndarray]:
        return [self._encode(column) for column in itertools.zip_longest(*rows)]

    def _cells(self, field: Field, observations: Sequence[Any]) -> np.ndarray:
        """Codes, `[row, *shape]`."""
        cells = [seen.get(field.name) for seen in observations]
        for size in field.shape:
            cells = [cell for row in cells for cell in row or [None] * size]
        return self._encode(cells).reshape(-1, *field.shape)

    def _single(self, cells: Mapping[str, np.ndarray], num_fields: int) -> list[Term]:
        """Single values, and each cell of the small fields."""
        return [
            Term(
                ("field", name, *map(constant, index)),
                "field",
                _BITS["field"] + math.log2(num_fields * codes[0].size),
                codes[:, *index],
            )
            for name, codes in cells.items()
            for index in (np.ndindex(codes.shape[1:]) if codes[0].size <= _MOST_CELLS else ())
        ]

    def _marked(self, cells: Mapping[str, np.ndarray], places: Sequence[Place]) -> list[Term]:
        """Each marker's coordinates, and the cells at and beside it."""
        terms, bits = [], _BITS["field"] + math.log2(max(len(cells), 1)) + 1
        for place in places:
            terms += [Term(e, "field", bits, self._encode(_or_absent(at))) for e, at in place]
            terms += self._around(cells, place, bits, cells[place[0][0][1]].shape[1:3])
        return terms

    def _places(self, name: str, codes: np.ndarray) -> list[Place]:
        """The coordinates of each value that is mostly in one cell and never in two, or else -1."""
        places, values, axes = list[Place](), list(self._codes), min(codes.ndim - 1, 2)
        for channel in np.ndindex(codes.shape[3:]) if axes else ():
            plane = codes[..., *channel].reshape(len(codes), -1)
            distinct = np.unique(plane)
            for code in distinct if len(distinct) <= 32 else ():
                counts = np.sum(plane == code, axis=1)
                if code != ABSENT_CODE and counts.max() == 1 and counts.mean() >= 0.5:
                    at = np.unravel_index(np.argmax(plane == code, 1), codes.shape[1 : 1 + axes])
                    places.append(
                        [
                            (("place", name, values[code][1], i, *channel), np.where(counts, a, -1))
                            for i, a in enumerate(at)
                        ]
                    )
        return places[:8]

    def _around(
        self,
        cells: Mapping[str, np.ndarray],
        place: Place,
        bits: float,
        shape: Sequence[int],
    ) -> list[Term]:
        """The cells at a place, and beside it, in every field whose space has that shape."""
        terms, axes = [], len(place)
        steps = np.vstack([np.zeros(axes), np.eye(axes), -np.eye(axes)]).astype(int).tolist()
        for (name, codes), step in itertools.product(cells.items(), steps):
            if codes.shape[1:3] != tuple(shape):
                continue
            # As in arithmetic, an absent coordinate reads as 0 once a step is added to it.
            pairs = list(zip(place, step, strict=True))
            at = np.array([np.maximum(a, 0) + s if s else a for (_, a), s in pairs])
            inside = np.all((at >= 0) & (at < np.array(shape)[:, None]), axis=0)
            indices = [("+-"[s < 0], term, constant(1)) if s else term for (term, _), s in pairs]
            for channel in itertools.islice(np.ndindex(codes.shape[3:]), 8):
                found = codes[np.arange(len(codes)), *(at * inside), *channel]
                term = ("field", name, *indices, *map(constant, channel))
                found = np.where(inside, found, ABSENT_CODE)
                terms.append(Term(term, "field", bits + 4 * any(step), found))
        return terms

    def _indexed(self, cells: Mapping[str, np.ndarray], terms: Sequence[Term]) -> list[Term]:
        """The cells that other terms point at, such as `items[i]`."""
        numbers, found = self._numbers(), []
        is_index = np.array([type(value) is int and value >= 0 for _, value in self._codes])
        indices = [
            (term, np.where(is_index[term.codes], numbers[term.codes], -1).clip(max=2**30))
            for term in sorted(terms, key=lambda term: term.bits)
            if is_index[term.codes].mean() > 0.5 and np.ptp(term.codes)
        ]
        for shape in dict.fromkeys(codes.shape[1:3] for codes in cells.values() if codes.ndim > 1):
            usable = [pair for pair in indices if np.mean(pair[1] <= max(shape)) > 0.9]
            for some in itertools.permutations(usable[: 8 // len(shape)], len(shape)):
                place = [(term.expression, at.astype(int)) for term, at in some]
                found += self._around(cells, place, 2 + sum(t.bits for t, _ in some), shape)
        return found

    def _variable(self, *description: Any) -> Expression:
        self.variables.append(Variable(*description))
        return ("variable", self.arity + len(self.variables) - 1)

    def _last(self, marked: np.ndarray) -> np.ndarray:
        """For each row, the last marked row before it in its call, or -1."""
        rows = np.maximum.accumulate(np.r_[-1, np.where(marked, np.arange(len(marked)), -1)[:-1]])
        return np.where(self.call[rows] == self.call, rows, -1)

    def _history(self) -> list[Term]:
        """How often the call has taken each action, in all and in a row, and with what."""
        rows, first = np.arange(len(self.call)), np.searchsorted(self.call, self.call)
        counts, given = [], []
        for index, label in list(enumerate(self.labels))[1:]:
            taken, name = self.label == index, _name_of(label)
            before = np.cumsum(taken) - taken
            in_all = before - before[first]
            in_a_row = rows - np.maximum(self._last(~taken) + 1, first)
            for title, count, otherwise in (
                ("count", in_all, None),
                ("run", in_a_row, constant(0)),
            ):
                own = ("variable", self.arity + len(self.variables))
                more = {label: ("+", own, constant(1))}
                self._variable(f"{name}_{title}", more, otherwise, constant(0))
                counts.append((own, self._encode(count.tolist())))
            last = self._last(taken)
            for slot in (slot for slot, word in enumerate(label[2]) if word is None):
                title = f"last_{name}" + f"_{slot + 1}" * (len(label[2]) > 1)
                term = self._variable(title, {label: ("given", slot)})
                given.append((term, np.where(last < 0, ABSENT_CODE, self.given[slot][last])))
        return _priced("count", counts) + _priced("given", given)

    def _remembered(self, observed: Sequence[Term]) -> list[Term]:
        """What was observed when the call started, and just before it last took each action."""
        first, terms = np.searchsorted(self.call, self.call), []
        lasts = [self._last(self.label == index) for index in range(len(self.labels))]
        for expression, _, bits, codes in observed[: _MOST_REMEMBERED // len(self.labels)]:
            name, bits = _title(expression), bits - _BITS["field"]
            term = self._variable(f"first_{name}", {}, None, expression)
            terms.append(Term(term, "start", _BITS["start"] + bits, codes[first]))
            for label, last in zip(self.labels[1:], lasts[1:], strict=True):
                term = self._variable(f"{name}_at_{_name_of(label)}", {label: expression})
                price = _BITS["earlier"] + bits + math.log2(len(self.labels) - 1)
                terms.append(Term(term, "earlier", price, np.where(last < 0, 0, codes[last])))
        return terms


def _priced(kind: str, columns: Sequence[tuple[Expression, np.ndarray]]) -> list[Term]:
    return [Term(e, kind, _BITS[kind] + math.log2(len(columns)), codes) for e, codes in columns]


def _name_of(label: Label) -> str:
    return "_".join([label[1], *filter(None, label[2])])


def _title(term: Expression) -> str:
    """Names an observed term, such as `agent_row` or `walls_2`."""
    if term[0] == "place":
        return f"{term[1]}_{('row', 'column')[term[3]]}"
    return "_".join([term[1], *(str(index[1]) for index in term[2:] if index[0] == "const")])


def _or_absent(indices: np.ndarray) -> list[int | None]:
    return [None if index < 0 else index for index in indices.tolist()]
