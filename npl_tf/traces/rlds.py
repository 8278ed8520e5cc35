"""Converts RLDS episodes (github.com/google-research/rlds) to flat traces."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

from npl_tf.errors import InputError
from npl_tf.traces.records import from_record, to_step
from npl_tf.traces.trace import Action, Observation, Trace, op

logger = logging.getLogger("npl_tf")

# The keys that RLDS gives a meaning. A step's others are the dataset's own.
_STANDARD = {"observation", "action", "reward", "discount", "is_first", "is_last", "is_terminal"}


def from_rlds(
    episodes: Iterable[Mapping[str, Any]],
    *,
    operation: Callable[[Any], Action] | None = None,
    observation: Callable[[Any], Observation] | None = None,
    step_fields: Collection[str] | None = None,
    last_action: bool = False,
) -> Iterator[Trace]:
    """Yields a flat trace an episode, with the episode's other keys as its `meta`.

    A trace returns at the first `is_terminal` step. An episode that has none was truncated, so its
    trace is cut off. Episodes that are marked `invalid`, or are truncated before their first
    action, are left out with a warning.

    Args:
        episodes: A `tf.data.Dataset` of episodes, or any iterable of the same structure.
        operation: From a step's action, as plain Python values, to an `op(...)`. By default the
            action must be discrete, and becomes the arguments of one operation, `ACT`.
        observation: From a step's observation to named fields. By default nested names are
            joined with `/`, and an observation that has no names is called `observation`.
        step_fields: The keys of a step that are seen too, such as `language_instruction`. By
            default all that RLDS itself does not define.
        last_action: Whether the action of the last or terminal step is valid, though RLDS says
            that it is not. Nothing shows what followed that action, so each trace is cut off.
    """

    def see(step: Mapping[str, Any]) -> Observation:
        seen = step.get("observation")
        fields = {} if seen is None else (observation or _fields)(seen)
        keys = step.keys() - _STANDARD if step_fields is None else step_fields
        if missing := set(keys) - step.keys():
            raise InputError(f"a step has no {min(missing)!r}; it has {sorted(step)}")
        others = _fields({key: step[key] for key in keys})
        return {**fields, **{f"step/{k}" if k in fields else k: v for k, v in others.items()}}

    def read(steps: Iterable[Any]) -> Iterator[dict[str, Any]]:
        for step in map(_plain, steps):
            is_end = step.get("is_terminal") or step.get("is_last")
            if last_action or not is_end:
                if "action" not in step:
                    raise InputError(f"a step has no 'action'; it has {sorted(step)}")
                yield {"obs": see(step), **to_step((operation or _act)(step["action"]))}
            elif step.get("is_terminal"):
                yield {"obs": see(step), "return": True}
            if is_end:
                return

    invalid = empty = finished = cut_off = 0
    for index, episode in enumerate(episodes):
        meta = _plain({key: value for key, value in episode.items() if key != "steps"})
        if meta.get("invalid"):
            invalid += 1
        elif steps := list(read(episode["steps"])):
            record = {"id": index, **({"meta": meta} if meta else {}), "steps": steps}
            trace = from_record(record, f"episode {index}")
            finished, cut_off = finished + trace.finished, cut_off + (not trace.finished)
            yield trace
        else:
            empty += 1
    if invalid:
        logger.warning("left out %d episode(s) marked invalid", invalid)
    if empty:
        logger.warning("left out %d episode(s) that end before any action", empty)
    if cut_off and not finished:
        cause = "each keeps its last action" if last_action else "no step is marked is_terminal"
        logger.warning("every episode is cut off, since %s; a model won't learn to stop", cause)


def _plain(value: Any) -> Any:
    value = value.numpy() if hasattr(value, "numpy") else value
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {key: _plain(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else value


def _fields(value: Any, name: str = "") -> dict[str, Any]:
    if not isinstance(value, Mapping):
        return {name or "observation": value}
    parts = (_fields(value[key], f"{name}/{key}" if name else key) for key in sorted(value))
    return {key: member for part in parts for key, member in part.items()}


def _act(action: Any) -> Action:
    parts = (value if isinstance(value, list) else [value] for value in _fields(action).values())
    args = [arg for part in parts for arg in part]
    if not all(isinstance(arg, str | int) for arg in args):
        raise InputError(f"the action {action!r:.60} is not discrete; pass `operation` to bin it")
    return op("ACT", *args)
