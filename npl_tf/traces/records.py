"""Checks and translates one demonstration, between a `Trace` and its JSON object."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any

from npl_tf.errors import InputError
from npl_tf.traces import authorship
from npl_tf.traces.authorship import PARSE_KEYS
from npl_tf.traces.cells import dotted
from npl_tf.traces.limits import MAX_DEPTH
from npl_tf.traces.marks import keeps_marks, nested
from npl_tf.traces.trace import (
    MAIN,
    OP,
    POP,
    PUSH,
    RETURN,
    Action,
    Mark,
    Observation,
    Trace,
    Value,
    places,
    plain_number,
)

FORMAT_VERSION = 2

_EXTRAS = ("id", "meta", *PARSE_KEYS)
_KEYS = {"steps", "program", "annotated", "version", "marks", *_EXTRAS}
_STEP_EXTRAS = ("time", "meta")
_STEP_KEYS = {"obs", "op", "call", "return", "args", *_STEP_EXTRAS}
_KEYS_OF_VERSION_1 = {"id", "meta", "confidence", "open_tree", "error"}


def from_record(record: Any, source: str = "") -> Trace:
    """Raises `InputError`, with `source` and the step, unless the record is a demonstration."""
    where = source or "the trace"
    if not isinstance(record, dict) or not isinstance(record.get("steps"), list):
        raise InputError(f'{where}: a demonstration must be an object with a list "steps"')
    if (version := record.get("version", 1)) not in (1, FORMAT_VERSION):
        if type(version) in (int, float) and version > FORMAT_VERSION:
            raise InputError(f"{where}: format version {version!r:.40} needs a newer npl_tf")
        raise InputError(
            f'{where}: "version" must be the number 1 or 2, got {version!r:.40}; '
            'put a version of your own in "meta"'
        )
    if unknown := record.keys() - _KEYS:
        raise InputError(f'{where}: unknown key {min(unknown)!r:.60}; put your own in "meta"')
    program = MAIN if record.get("program") is None else record["program"]
    if not isinstance(program, str) or not program:
        raise InputError(f'{where}: "program" must be a name, got {program!r:.60}')
    if type(record.get("confidence", 1)) not in (int, float):
        raise InputError(f'{where}: "confidence" must be a number')
    if not record["steps"]:
        raise InputError(f"{where}: the demonstration has no steps")

    actions: list[Action] = []
    observations: list[Observation] = []
    kept: dict[int, dict[str, Any]] = {}  # by step
    depth, world_changed, has_calls = 1, True, False
    is_blind = all(type(step) is not dict or step.get("obs") is None for step in record["steps"])
    try:
        for step in record["steps"]:
            action = _read_action(step)
            if not depth:
                raise InputError("unbalanced return: the top-level program has already returned")
            seen = step.get("obs")
            if world_changed:
                observations.append({} if is_blind else _read_observation(seen))
            elif seen is not None and seen != observations[-1]:
                _require_same(_read_observation(seen), observations[-1])
            world_changed = action.kind == OP
            if not world_changed:
                has_calls |= action.kind == PUSH
                depth += 1 if action.kind == PUSH else -1
                if depth > MAX_DEPTH:
                    raise InputError(f"calls nest deeper than the limit of {MAX_DEPTH:,}")
            if "time" in step or "meta" in step:
                kept[len(actions)] = {key: step[key] for key in _STEP_EXTRAS if key in step}
            actions.append(action)
    except InputError as error:
        raise InputError(f"{where}, step {len(actions) + 1}: {error}") from None

    marked = record.get("annotated")
    if marked not in (None, True, False) or (has_calls and marked is not None and not marked):
        raise InputError(f'{where}: "annotated" must be true, or false if there is no call')
    annotated = has_calls or bool(marked)
    if annotated and depth:
        raise InputError(
            f"{where}, step {len(actions)}: the annotated trace never returns: it ends "
            f"{depth} return(s) short, the top-level program's included"
        )
    if world_changed:
        observations.append({})  # cut off: nothing is known of what came next
    extras = {key: record[key] for key in _EXTRAS if key in record}
    trace = Trace(actions, observations, program, annotated, extras, source)
    if kept:
        trace.step_extras = {at: kept[i] for i, at in enumerate(places(actions)) if i in kept}
    if authorship.KEY in extras:
        authorship.check_author(extras[authorship.KEY], f'{where}: "{authorship.KEY}"')
        if authorship.is_person_labelled(trace) and extras[authorship.KEY] != authorship.PERSON:
            trace = authorship.without_parse_keys(trace)  # they describe the tree before its edit
    if "call_confidence" in trace.extras:
        _check_call_confidence(trace)
    if record.get("marks") is not None:
        try:
            marks = nested(_read_marks(record["marks"]), len(trace.operations))
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        if not authorship.is_person_labelled(trace):
            trace.marks = marks
        elif authorship.KEY not in extras and not keeps_marks(actions, marks):
            # Only a correction of a model's tree may overrule the marks that it was parsed with.
            raise InputError(f'{where}: the steps lack a call that "marks" has; delete either')
    return trace


def _read_marks(marks: Any) -> Iterator[Mark]:
    for mark in marks if type(marks) is list else [{}]:
        is_whole = type(mark) is dict and mark.keys() - {"args"} == {"call", "start", "end"}
        if not is_whole or type(mark["start"]) is not int or type(mark["end"]) is not int:
            raise InputError(
                '"marks" must be a list of objects such as {"call": "GO", "start": 0, "end": 2}, '
                'with "args" if the call has any'
            )
        action = _read_action({"call": mark["call"], "args": mark.get("args")})
        yield Mark(action, mark["start"], mark["end"])


def _check_call_confidence(trace: Trace) -> None:
    values = trace.extras["call_confidence"]
    count = sum(action.kind == PUSH for action in tree_of(trace) or ())
    if type(values) is not list or len(values) != count or set(map(type, values)) - {int, float}:
        raise InputError(
            f'{trace.name}: "call_confidence" must have a number for each of the {count} calls; '
            "delete it if you changed them"
        )


def to_record(trace: Trace) -> dict[str, Any]:
    """A record that needs nothing newer is of version 1, which older releases can read."""
    is_new = bool(trace.step_extras or trace.marks or trace.extras.keys() - _KEYS_OF_VERSION_1)
    is_blind = is_new and not any(trace.observations)
    record = {"version": FORMAT_VERSION, **trace.extras} if is_new else dict(trace.extras)
    if trace.program != MAIN:
        record["program"] = trace.program
    if trace.annotated and not any(action.kind == PUSH for action in trace.actions):
        record["annotated"] = True
    if trace.marks:
        record["marks"] = [{**to_step(c), "start": i, "end": j} for c, i, j in trace.marks]
    steps, observations, world_changed = [], iter(trace.observations), not is_blind
    for action in trace.actions:
        step = to_step(action)
        steps.append({"obs": next(observations), **step} if world_changed else step)
        world_changed = action.kind == OP and not is_blind
    if trace.step_extras:
        for step, place in zip(steps, places(trace.actions), strict=True):
            step.update(trace.step_extras.get(place, ()))
    return {**record, "steps": steps}


def to_step(action: Action) -> dict[str, Any]:
    if action.kind == POP:
        return {"return": True}
    step = {"op" if action.kind == OP else "call": action.name}
    return {**step, "args": list(action.args)} if action.args else step


def tree_of(trace: Trace) -> list[Action] | None:
    """The actions of an annotated trace, or of a parsed one that was cut off; otherwise None."""
    if trace.annotated:
        return trace.actions
    steps = trace.extras.get("open_tree")
    if not isinstance(steps, list):
        return None
    actions = list(map(_read_action, steps))
    depths = itertools.accumulate((a.kind == PUSH) - (a.kind == POP) for a in actions)
    if min(depths, default=0) < 0:
        raise InputError(f'{trace.name}: "open_tree" has an unbalanced return')
    return actions


def _read_action(step: Any) -> Action:
    if type(step) is not dict:
        raise InputError(f"a step must be an object, got {step!r:.60}")
    if not _STEP_KEYS.issuperset(step):
        unknown = min(step.keys() - _STEP_KEYS)
        raise InputError(f'unknown key {unknown!r:.60} in a step; put your own in "meta"')
    args = step.get("args")
    if args is not None and type(args) is not list:
        raise InputError(f'"args" must be a list, got {args!r:.60}')
    try:
        return _make_action(step.get("op"), step.get("call"), step.get("return"), *args or ())
    except TypeError:  # the cache cannot hash a list or an object
        raise InputError(
            "names and arguments must be single values, not lists or objects"
        ) from None


# Equal actions become one object, which saves memory and lets later passes skip repeats.
@functools.lru_cache(maxsize=2**16, typed=True)
def _make_action(operation: Any, program: Any, returns: Any, *args: Any) -> Action:
    if returns not in (None, False, True):
        raise InputError(f'"return" must be true, got {returns!r:.60}')
    if (operation is not None) + (program is not None) + bool(returns) != 1:
        raise InputError('a step must have exactly one of "op", "call" and "return"')
    if returns:
        if args:
            raise InputError('a return takes no "args"')
        return RETURN
    kind, name = (PUSH, program) if operation is None else (OP, operation)
    if not isinstance(name, str) or not name:
        raise InputError(f"the name of an operation or program must be text, got {name!r:.60}")
    return Action(kind, name, tuple(map(_read_argument, args)))


def _read_argument(value: Any) -> Value:
    if not isinstance(value, Value) or (isinstance(value, float) and not math.isfinite(value)):
        raise InputError(
            f"an argument must be text, a finite number, a boolean or null, got {value!r:.60}"
        )
    return plain_number(value)


def _read_observation(seen: Any) -> Observation:
    if seen is None:
        raise InputError(
            'missing observation: "obs" is needed first and after each operation, or nowhere'
        )
    if type(seen) is not dict:
        raise InputError(f'"obs" must be an object of named fields, got {seen!r:.60}')
    return dotted(seen)


def _require_same(seen: Observation, before: Observation) -> None:
    for name in sorted({*seen, *before}):
        if seen.get(name) != before.get(name):
            raise InputError(
                f"field {name!r} is {seen.get(name)!r:.40} here and {before.get(name)!r:.40} "
                "a step before, but only an operation may change what is seen"
            )
