"""Which column of a log means what. Needs no pyarrow, so that options are checked at once."""

import dataclasses
import itertools
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from npl_tf.errors import InputError

CHOICES = {
    "obs_seen": ("before", "after"),
    "dates": ("day-first", "month-first", "year-first"),
    "decimal": (".", ","),
}
# The names that need no option. XES's own come first.
STANDARD = {
    "case": ("case:concept:name", "case", "case id"),
    "op": ("concept:name", "activity", "op", "operation"),
    "time": ("time:timestamp", "timestamp", "time"),
    "lifecycle": ("lifecycle:transition", "lifecycle"),
}
LISTS = {"args": "--arg", "obs": "--obs", "calls": "--call", "instances": "--instance"}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Columns:
    """How to read a log. None means the standard column if there is one, and "" means none.

    Attributes:
        case: The column that says which trace a row belongs to.
        op: The column of operations' names.
        time: The column that orders a case's rows.
        lifecycle: The column that says "start" or "complete".
        args: The columns of each operation's arguments.
        obs: The columns of what is seen.
        calls: The columns of labels, outermost call first.
        instances: For each of `calls`, a column that changes when a new call begins.
        obs_seen: Whether a row's `obs` is seen "before" its operation, as by default, or "after".
        nested: Whether an activity whose start and completion enclose others is a call.
        encoding: Of the file, if not UTF-8.
        dates: How to read 01/02/03.
        time_format: A format for `strptime`, for times that are spelled in no usual way.
        decimal: The mark in a fraction, "." or ",".
    """

    case: str | None = None
    op: str | None = None
    time: str | None = None
    lifecycle: str | None = None
    args: Sequence[str] = ()
    obs: Sequence[str] = ()
    calls: Sequence[str] = ()
    instances: Sequence[str] = ()
    obs_seen: str | None = None
    nested: bool = False
    encoding: str | None = None
    dates: str | None = None
    time_format: str | None = None
    decimal: str | None = None

    def __post_init__(self) -> None:
        for key in LISTS:
            names = getattr(self, key)
            object.__setattr__(self, key, (names,) if isinstance(names, str) else tuple(names))
        for key, choices in CHOICES.items():
            if getattr(self, key) not in (None, *choices):
                raise InputError(f"{key} must be one of {choices}, got {getattr(self, key)!r}")

    def settings(self) -> dict[str, Any]:
        """What differs from the defaults, as plain JSON."""
        return {
            key: list(value) if key in LISTS else value
            for key, value in vars(self).items()
            if value not in (None, (), False)
        }

    def over(self, remembered: Mapping[str, Any]) -> Columns:
        """These settings, and for the others those with which a model's training log was read."""
        stale = ["instances"] if self.calls else []
        return Columns(**{k: v for k, v in remembered.items() if k not in stale} | self.settings())

    def counts_in(self, header: Sequence[str]) -> tuple[int, int]:
        """How many of these columns a row names, and how many of the standard ones."""
        names = set(map(_spelling, header)) - {""}
        own = [getattr(self, key) or "" for key in STANDARD]
        own += [name for key in LISTS for name in getattr(self, key)]
        standard = itertools.chain(*STANDARD.values())
        return len(names & set(map(_spelling, own))), len(names & set(map(_spelling, standard)))

    def found_in(self, header: Sequence[str], remembered: Mapping[str, Any]) -> Columns:
        """The settings in full, with each name as the header spells it.

        A new log may lack remembered labels, or have a standard name for a remembered one.
        """
        found, given = vars(self.over(remembered)).copy(), self.settings()
        for key, standard in STANDARD.items():
            if found[key] == "":
                continue
            names = [found[key]] * bool(found[key]) + list(standard) * (key not in given)
            name = next(filter(None, (find_column(name, header) for name in names)), None)
            is_optional = key == "lifecycle" and key not in given
            if not name and found[key] and not is_optional:
                raise _missing(found[key], f"--{key}", header)
            found[key] = name
        if not found["op"]:
            raise InputError(f"name the column of operations with --op; {_listing(header)}")
        if "calls" not in given and (calls := _labels(found["calls"], header)) is not None:
            found["calls"], found["instances"] = calls, self.instances
        for key, option in LISTS.items():
            names = [name for name in found[key] if name]
            found[key] = [find_column(name, header) for name in names]
            if None in found[key]:
                raise _missing(names[found[key].index(None)], option, header)
        if len(found["instances"]) > len(found["calls"]):
            raise InputError("each --instance needs a --call, in the same order")
        if self.nested and not found["lifecycle"]:
            raise InputError(
                "--nested needs a column that says start or complete; name it with --lifecycle; "
                + _listing(header)
            )
        found["nested"] = found["nested"] and bool(found["lifecycle"])
        return Columns(**found)

    def __str__(self) -> str:
        parts = [
            f"case {self.case!r}" if self.case else "no case column, so one trace",
            f"operation {self.op!r}",
            f"ordered by {self.time!r}" if self.time else "in the file's order",
        ]
        if self.time and self.dates:
            parts[-1] += f" ({self.dates})"
        if self.lifecycle:
            parts.append(f"start and complete in {self.lifecycle!r}" + ", nested" * self.nested)
        meanings = ("arguments", f"seen {self.obs_seen or 'before'} the operation", "calls")
        for key, meaning in zip(LISTS, (*meanings, "their instances"), strict=True):
            if names := getattr(self, key):
                parts.append(f"{meaning} {', '.join(map(repr, names))}")
        for key in ("encoding", "decimal", "time_format"):
            if value := getattr(self, key):
                parts.append(f"{key.replace('_', ' ')} {value!r}")
        return "; ".join(parts)


def _labels(remembered: Sequence[str], header: Sequence[str]) -> list[str] | None:
    """`call_1`, `call_2` and so on, or None if the remembered columns are to be read.

    Labelled output adds `call_1`, then `call2_1` and so on, each with all that a person had given
    until then. So the newest of them outranks any other labels.
    """
    matches = (re.fullmatch(r"call(\d{0,6})labelledby", _spelling(name)) for name in header)
    sets = [m[1] for m in matches if m and find_column(f"call{m[1]}_1", header)]
    if not sets and any(find_column(name, header) for name in remembered):
        return None
    newest = max(sets, key=lambda number: int(number or 1), default="")
    numbered = (find_column(f"call{newest}_{depth}", header) for depth in itertools.count(1))
    return [name for name in itertools.takewhile(bool, numbered) if name]


def find_column(name: str, header: Sequence[str]) -> str | None:
    """The column of that very name, or else the one that differs in case and spacing alone."""
    matches = [one for one in header if one == name]
    matches = matches or [one for one in header if _spelling(one) == _spelling(name) != ""]
    if len(matches) > 1:
        raise InputError(f"{len(matches)} columns are called {name!r}; rename all but one")
    return matches[0] if matches else None


def _spelling(name: str) -> str:
    return re.sub(r"[\s_:'\"\-\ufeff\u200b]", "", unicodedata.normalize("NFKC", name).casefold())


def _missing(name: str, option: str, header: Sequence[str]) -> InputError:
    return InputError(f"there is no column {name!r} for {option}; {_listing(header)}")


def _listing(header: Sequence[str]) -> str:
    more = f" and {len(header) - 50:,} more" * (len(header) > 50)
    return f"the columns are {', '.join(f'{name!r:.200}' for name in header[:50])}{more}"
