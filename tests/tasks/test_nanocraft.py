"""NanoCraft's world, splits and settings, the grid encoder's markers, and the command."""

import dataclasses

import numpy as np
import pytest
import tensorflow_datasets as tfds
from helpers import assert_error, fit, npl

import npl_tf
import tfds_builders  # noqa: F401
from npl_tf import RETURN, Codec, InputError, Limits, NanoCraft, Spec, call, op
from npl_tf.tasks import built_in_task, demonstrate
from npl_tf.traces.examples import as_examples, name_of

SMALL = NanoCraft(grid=4, colours=2, materials=5, placed=0.5)


def test_the_expert_walks_over_placed_blocks_and_may_not_move_at_all():
    place = op("PLACE_BLOCK", "wood", "red")

    def wall(direction, *placing):
        step = [call("PLACE_AND_MOVE", direction), op("MOVE", direction), *placing, RETURN]
        return [call("BUILD_WALL", direction), *step, RETURN]

    assert NanoCraft().expert(NanoCraft().parse(["red wood 0 1 2 2 1,2"])) == [
        *[call("MOVE_MANY", "right"), op("MOVE", "right"), RETURN],
        *[call("MOVE_MANY", "down"), RETURN],
        *wall("right", place) + wall("down") + wall("left", place) + wall("up", place),
        RETURN,
    ]


def test_what_each_setting_sees():
    order = NanoCraft().parse(["green stone 0 1 2 3 0,1"])
    building = {"colour": "green", "material": "stone", "row": 0, "column": 1}
    building |= {"height": 2, "width": 3}
    full, partial = (
        Codec(task.spec).decode(demonstrate(task, [order])[0]).observations[1]
        for task in (NanoCraft(), NanoCraft(partial=True))
    )
    assert partial == {"block_material": "stone", "block_colour": "green", **building}
    assert np.argwhere(full.pop("agent")).tolist() == [[0, 1]]
    assert full.pop("block_material")[0][:3] == [None, "stone", None]
    assert full.pop("block_colour")[0][:3] == [None, "green", None]
    assert full == building


def test_no_building_is_in_two_splits_and_three_blocks_in_ten_are_placed():
    splits = NanoCraft().draw(0, 256)
    orders = [order for split in splits.values() for order in split]
    assert [len(split) for split in splits.values()] == [256, 64, 500]
    assert len({order.building for order in orders}) == len(orders)
    placed, cells = np.sum([(len(o.placed), len(o.building.cells())) for o in orders], axis=0)
    assert placed / cells == pytest.approx(0.3, abs=0.02)
    assert all(NanoCraft().parse([str(order)]) == order for order in orders)
    limits = Limits.of(npl_tf.make_splits(NanoCraft())["train"])
    assert (limits.depth, limits.empty_calls) == (3, True)


@pytest.mark.parametrize("partial", [False, True])
def test_other_settings_work_and_are_found_from_the_spec(partial):
    task = dataclasses.replace(SMALL, partial=partial)
    npl_tf.check_task(task)
    assert built_in_task(task.spec) == dataclasses.replace(task, placed=0.3)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("red wood 1 2 3", "not a building"),
        ("red wood 1 2 3 -4", "not a building"),
        ("pink wood 1 2 3 4", "'pink' is not one of red, green, blue"),
        ("red glass 1 2 3 4", "'glass' is not one of"),
        ("red wood 1 3 3 4", "fit the 6×6 grid"),
        ("red wood 1 2 1 4", "2×2 at least"),
        ("red wood 1 2 3 4 2,3", "2,3 is not in a wall"),
    ],
)
def test_a_bad_order_is_refused(words, cause):
    with pytest.raises(InputError, match=cause):
        NanoCraft().parse(words.split())


@pytest.mark.parametrize(
    ("task", "setting", "cause"),
    [
        ("nanocraft", "grid=1", "grid must be 2 to 32"),
        ("nanocraft", "placed=nan", "placed must be 0 to 1"),
        ("nanocraft", "grid=big", "a value like 6"),
        ("nanocraft", "size=3", "it has partial, grid"),
        ("addition", "grid=3", "it has none"),
    ],
)
def test_a_bad_setting_is_refused(task, setting, cause):
    assert_error(npl("data", task, "--set", setting), cause)


@pytest.mark.parametrize("partial", [False, True])
def test_tfds_has_both_settings(partial, tmp_path):
    config = f"partial{partial}_grid6_colours3_materials3_placed0.3_traces64_annotated16_seed0"
    name = f"npl_nanocraft/{config.lower()}" if partial else "npl_nanocraft"
    datasets, info = tfds.load(name, data_dir=tmp_path, with_info=True)
    train, test = (as_examples(datasets[split]) for split in ("train", "test"))
    assert (len(train), sum(e["annotated"] for e in train), len(test)) == (64, 16, 500)
    assert len({tuple(name_of(e).split()[:6]) for e in train + test}) == 564
    assert Spec.of(info.metadata["spec"]) == NanoCraft(partial=partial).spec


def test_markers_are_found_in_a_users_file_whatever_their_kind():
    traces = list(map(Codec(SMALL.spec).decode, npl_tf.make_splits(SMALL)["train"]))
    for seen in (seen for trace in traces for seen in trace.observations):
        seen["as_numbers"] = np.int32(seen["agent"]).tolist()
    spec = npl_tf.infer_spec(traces)
    examples = list(map(Codec(spec).encode, traces))
    (markers,) = npl_tf.find_markers(examples, spec)
    assert len(markers) == 2
    encoder = npl_tf.ObservationEncoder(spec, markers=[markers], detail=False)
    here = traces[0].observations[0]
    far, under = ({**here, "block_colour": np.full((4, 4), None).tolist()} for _ in range(2))
    far["block_colour"][0][0] = here["block_colour"][0][0]
    far["block_colour"][3][3] = "red"
    under["block_colour"][0][0] = "red" if here["block_colour"][0][0] != "red" else "green"
    encoded = encoder(Codec(spec).encode_observations([here, far, under])).numpy()
    np.testing.assert_allclose(encoded[0], encoded[1], atol=1e-6)
    assert np.abs(encoded[0] - encoded[2]).max() > 1e-3


@pytest.mark.long
def test_a_grids_detail_comes_in_when_its_markers_are_not_enough(tmp_path):
    """The operation says which neighbour of the agent is a wall."""
    rng, traces = np.random.default_rng(0), []
    for _ in range(120):
        agent, walls, side = np.zeros((3, 5), int), np.zeros((3, 5), int), int(rng.choice([-1, 1]))
        row, column = rng.integers(3), rng.integers(1, 4)
        agent[row, column] = walls[row, column + side] = walls[(row + 1) % 3, rng.integers(5)] = 1
        seen = {"agent": agent.tolist(), "walls": walls.tolist()}
        traces.append(npl_tf.Trace([op("WALL", side), RETURN], [seen] * 2, annotated=True))
    spec = npl_tf.infer_spec(traces)
    preset = npl_tf.DEFAULT.with_steps(120)
    recipe = npl_tf.Recipe(spec, list(map(Codec(spec).encode, traces)), preset=preset, script=False)
    model = fit(recipe)
    assert recipe.report.verdict == "unconfirmed"  # exact, but nothing was held out
    assert recipe.report.steps > 200
    model.save(tmp_path / "model.keras")
    assert npl_tf.evaluate_traces(npl_tf.load(tmp_path), traces).scores.exact == 1


def test_the_command_learns_runs_and_draws(nanocraft_run):
    folder, result = nanocraft_run
    assert result.status == 0
    scores = npl("eval", folder, "--count", 500, "--json").json
    assert scores["count"] == 500
    assert min(scores["exact"], scores["tree"]) >= 0.95
    assert npl("run", folder, "red", "wood", 1, 2, 3, 4, "1,3").out.splitlines()[:5] == [
        "before               path                 after",
        ".. .. .. .. .. ..    >  >  v  .  .  .     .. .. .. .. .. ..",
        ".. .. .. Rw .. ..    .  .  >* >  >  v     .. .. Rw Rw Rw Rw",
        ".. .. .. .. .. ..    .  .  ^  .  .  v     .. .. Rw .. .. Rw",
        ".. .. .. .. .. ..    .  .  ^  <  <  <     .. .. Rw Rw Rw Rw",
    ]
