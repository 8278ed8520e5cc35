"""Learns BabyAI-PutNextLocal-v0 from its own bot, and lets the environment judge the result.

    python examples/babyai.py record babyai.jsonl
    npl train babyai.jsonl --out runs/babyai
    python examples/babyai.py judge runs/babyai

Needs the `babyai` extra. The bot plans on a map that the observation below does not show, so the
demonstrations are noisy: the same view is followed by different operations.
"""

import argparse
import contextlib
import json
import sys
from collections.abc import Iterable
from typing import Any, cast

import gymnasium
import numpy as np
from minigrid.core.actions import Actions
from minigrid.utils.baby_ai_bot import BabyAIBot

import npl_tf

FIRST_UNSEEN_SEED = 1_000_000


class Episode:
    """One level, and what the agent has seen of it."""

    def __init__(self, seed: int) -> None:
        self.env = cast(Any, gymnasium.make("BabyAI-PutNextLocal-v0").unwrapped)
        with contextlib.redirect_stdout(sys.stderr):  # the level prints the layouts it rejects
            self.env.reset(seed=seed)
        mission = self.env.instrs
        self.objects = {"move": mission.desc_move.obj_set[0], "goal": mission.desc_fixed.obj_set[0]}
        self.seen: set[str] = set()
        self.over = self.solved = False

    def observe(self) -> dict[str, Any]:
        env = self.env
        forward, right = env.dir_vec, env.right_vec
        held = "nothing" if env.carrying is None else "other"
        observation: dict[str, Any] = {
            "held": "move" if env.carrying is self.objects["move"] else held
        }
        for name, thing in self.objects.items():
            if thing is env.carrying:
                continue
            if name in self.seen or env.in_view(*thing.cur_pos):
                self.seen.add(name)
                offset = np.subtract(thing.cur_pos, env.agent_pos)
                observation[f"{name}_forward"] = int(offset @ forward)
                observation[f"{name}_right"] = int(offset @ right)
        for name, direction in {"ahead": forward, "left": -right, "right": right}.items():
            cell = env.grid.get(*(env.agent_pos + direction))
            observation[name] = (
                "empty" if cell is None else "wall" if cell.type == "wall" else "object"
            )
        return observation

    def perform(self, operation: str) -> None:
        _, reward, terminated, truncated, _ = self.env.step(Actions[operation])
        self.over, self.solved = terminated or truncated, reward > 0


class Subgoals(list):
    """The bot's stack also lists future subgoals. Those that it has worked on are open calls."""

    def __getitem__(self, index: Any) -> Any:
        subgoal = super().__getitem__(index)
        subgoal.begun = True  # the bot only ever looks at the top
        return subgoal

    def open_calls(self) -> list[Any]:
        return [subgoal for subgoal in self if getattr(subgoal, "begun", False)]


def demonstrate(seed: int) -> npl_tf.Trace:
    """The bot's annotated trace of one level."""
    episode = Episode(seed)
    bot: Any = BabyAIBot(episode.env)
    bot.stack = Subgoals(bot.stack)
    recorder = npl_tf.Recorder(episode.observe, id=seed)
    open_calls: list[Any] = []
    while not episode.over:
        operation = bot.replan().name
        wanted = bot.stack.open_calls()
        while open_calls != wanted[: len(open_calls)]:
            open_calls.pop()
            recorder.leave()
        for subgoal in wanted[len(open_calls) :]:
            open_calls.append(subgoal)
            recorder.enter(type(subgoal).__name__.removesuffix("Subgoal") + (subgoal.reason or ""))
        recorder.op(operation)
        episode.perform(operation)
    for _ in open_calls:
        recorder.leave()
    return recorder.finish()


def record(path: str, annotated: int = 16, flat: int = 496) -> None:
    traces = map(demonstrate, range(annotated + flat))
    npl_tf.write_traces(path, (t if i < annotated else t.flat() for i, t in enumerate(traces)))


def judge(model: npl_tf.NPL, seeds: Iterable[int], **executor_options: Any) -> float:
    """The share of levels that the model solves, all of them played side by side."""
    episodes = [Episode(seed) for seed in seeds]
    executor = npl_tf.Executor(model, len(episodes), **executor_options)
    while not all(episode.over for episode in episodes):
        observations = [None if episode.over else episode.observe() for episode in episodes]
        for episode, operation in zip(episodes, executor.step_all(observations), strict=True):
            if operation is None:
                episode.over = True
            else:
                episode.perform(operation.name)
    return sum(episode.solved for episode in episodes) / len(episodes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("action", choices=["record", "judge"])
    parser.add_argument("path", help="the trace file to write, or the run folder to judge")
    parser.add_argument("--count", type=int, default=500, help="unseen levels to judge on")
    options = parser.parse_args()
    if options.action == "record":
        record(options.path)
    else:
        unseen = range(FIRST_UNSEEN_SEED, FIRST_UNSEEN_SEED + options.count)
        model = npl_tf.load(options.path)
        greedy = judge(model, unseen, sample_repeats=False)
        print(json.dumps({"solved": judge(model, unseen), "solved_greedily": greedy}))
