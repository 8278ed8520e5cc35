"""Converts RLDS episodes (github.com/google-research/rlds) to flat traces."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from npl_tf.errors import InputError
from npl_tf.traces.records import from_record, to_step
from npl_tf.traces.trace import Action, Observation, Trace, op


def from_rlds(
    episodes: Iterable[Mapping[str, Any]],
    *,
    operation: Callable[[Any], Action] | None = None,
    observation: Callable[[Any], Observation] | None = None,
) -> Iterator[Trace]:
    """Yields a flat trace an episode, with the episode's other keys as its `meta`.

    The step marked `is_last` gives the last observation, and its action is ignored. An episode
    that does not end in an `is_terminal` step was truncated, so its trace is cut off.

    Args:
        episodes: A `tf.data.Dataset` of episodes, or any iterable of the same structure.
        operation: From a step's action, as plain Python values, to an `op(...)`. By default the
            action must be discrete, and becomes the arguments of one operation, `ACT`.
        observation: From a step's observation to named fields. By default nested names are
            joined with `/`, and an observation that has no names is called `observation`.
    """
    for index, episode in enumerate(episodes):
        steps = []
        for step in map(_plain, episode["steps"]):
            seen = (observation or _fields)(step["observation"])
            if step.get("is_terminal"):
                steps.append({"obs": seen, "return": True})
            elif not step.get("is_last"):
                steps.append({"obs": seen, **to_step((operation or _act)(step["action"]))})
        meta = _plain({key: value for key, value in episode.items() if key != "steps"})
        record = {"id": index, **({"meta": meta} if meta else {}), "steps": steps}
        yield from_record(record, f"episode {index}")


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
