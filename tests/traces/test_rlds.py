"""RLDS episodes as traces."""

import pytest

from npl_tf import RETURN, InputError, from_rlds, op


def episode(*terminal, **extra):
    steps = [
        {"observation": {"x": i}, "action": i, "reward": 1.0, "is_terminal": flag, **extra}
        for i, flag in enumerate(terminal)
    ]
    steps[-1]["is_last"] = True
    return {"steps": steps}


def test_rlds_episodes_become_flat_traces():
    import tensorflow as tf

    def episode(terminal):
        steps = {
            "observation": {"arm": {"angle": [0.5, 1.5, 2.5]}, "room": ["a", "b", "c"]},
            "action": [2, 1, 0],
            "is_last": [False, False, True],
            "is_terminal": [False, False, terminal],
        }
        return {"steps": tf.data.Dataset.from_tensor_slices(steps), "agent": "bot"}

    ended, truncated = from_rlds(tf.data.Dataset.from_tensor_slices([True, False]).map(episode))
    assert ended.actions == [op("ACT", 2), op("ACT", 1), RETURN]
    assert ended.observations[2] == {"arm/angle": 2.5, "room": "c"}
    assert ended.extras == {"id": 0, "meta": {"agent": "bot"}}
    assert truncated.actions == ended.actions[:2]
    with pytest.raises(InputError, match="not discrete"):
        list(from_rlds([{"steps": [{"observation": 1, "action": 0.5}]}]))


def test_a_steps_own_keys_are_seen_unless_others_are_chosen():
    episodes = [episode(True, language_instruction=b"pick it up", x=7)]
    (trace,) = from_rlds(episodes)
    assert trace.observations == [{"x": 0, "language_instruction": "pick it up", "step/x": 7}]
    (trace,) = from_rlds(episodes, step_fields=["reward"])
    assert trace.observations == [{"x": 0, "reward": 1}]
    with pytest.raises(InputError, match="no 'langauge'"):
        list(from_rlds(episodes, step_fields=["langauge"]))


def test_odd_episodes_are_read_or_left_out_aloud(caplog):
    blind = {"steps": [{"action": 3}, {"is_terminal": True}]}
    invalid = {**episode(False, True), "invalid": True}
    traces = list(from_rlds([episode(False, True, True), invalid, episode(False), blind]))
    assert [trace.actions for trace in traces] == [[op("ACT", 0), RETURN], [op("ACT", 3), RETURN]]
    assert [trace.extras["id"] for trace in traces] == [0, 3]
    assert traces[1].observations == [{}, {}]
    assert caplog.messages == [
        "left out 1 episode(s) marked invalid",
        "left out 1 episode(s) that end before any action",
    ]


def test_a_valid_last_action_is_kept():
    (trace,) = from_rlds([episode(False, True)], last_action=True)
    assert trace.actions == [op("ACT", 0), op("ACT", 1)]


def test_it_says_so_if_no_episode_terminates(caplog):
    assert len(list(from_rlds([episode(False, False)] * 2))) == 2
    assert "no step is marked is_terminal" in caplog.text
