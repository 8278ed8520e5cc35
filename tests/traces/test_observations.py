"""Missing fields, timestamps, and the check that scripts share with the Codec."""

import dataclasses

import numpy as np
import pytest
from helpers import SPEC
from hypothesis import given
from hypothesis import strategies as st

from npl_tf import RETURN, Codec, Field, InputError, Spec, Trace, infer_spec, op
from npl_tf.layers.features import features_of
from npl_tf.traces.observations import observation_checker

STRICT = dataclasses.replace(
    SPEC, fields=[*SPEC.fields, Field("id", categories=["a"], open=True, required=True)]
)
scalars = st.sampled_from(
    [None, True, False, 0, 1, 1.0, 0.5, "red", "a", "", np.nan, 10**400, np.int8(1), np.str_("red")]
)
values = st.recursive(scalars, lambda inner: st.lists(inner, min_size=2, max_size=2), max_leaves=4)


def walk(*observations):
    return Trace([op("A")] * (len(observations) - 1) + [RETURN], list(observations))


def test_a_field_that_training_always_had_is_required():
    cut_off = Trace([op("A")], [{"always": 1, "cells": [1, None], "late": 1}, {}])
    traces = [walk({"always": 0, "cells": [None, 2]}, {"always": 0, "cells": [1, 2]}), cut_off]
    spec = infer_spec(traces)
    assert [field.name for field in spec.fields if field.required] == ["always", "cells"]
    assert np.isnan(Codec(spec).encode(cut_off)["observations"][1]).all()
    for seen in ({"cells": [1, 2]}, {"always": None, "cells": [1, 2]}):
        with pytest.raises(InputError, match="step 2: missing field 'always'"):
            Codec(spec).encode(walk(cut_off.observations[0], seen))


def test_an_old_config_has_no_required_field():
    config = SPEC.get_config()
    for field in config["fields"]:
        del field["required"], field["origin"], field["open"]
    assert Spec.of(config) == SPEC
    assert not any(field.required for field in Spec.of(config).fields)


@pytest.mark.parametrize("start", [1_700_000_000, 1_700_000_000.25, 1_700_000_000 * 10**9])
def test_timestamps_read_as_they_do_with_the_start_subtracted(start):
    def features(start):
        trace = walk(*({"t": start + n} for n in range(6)), {})
        spec = Spec.of(infer_spec([trace]).get_config())
        rows = Codec(spec).encode_observations([*trace.observations, {"t": start + 9}])
        assert Codec(spec).decode_observations(rows)[:6] == trace.observations[:6]
        return features_of(spec, False)[0].read(rows).numpy()

    np.testing.assert_array_equal(features(start), features(0))


@given(st.sampled_from(["x", "colour", "velocity", "map", "id", "new"]), values, st.booleans())
def test_the_checker_refuses_what_the_codec_refuses(name, value, has_id):
    def verdict(read):
        try:
            read({**({"id": "b"} if has_id else {}), name: value})
        except InputError as error:
            return "refused" if not has_id else str(error)

    expected = verdict(lambda seen: Codec(STRICT).encode_observations([seen]))
    assert verdict(observation_checker(STRICT)) == expected


def test_the_checker_gives_plain_values_and_can_allow_any_category():
    seen = {"id": np.str_("z"), "x": np.int64(3), "colour": "green", "map": np.eye(2, dtype=int)}
    checked = observation_checker(STRICT, {"colour", "x"})(seen)
    assert repr(checked) == repr({"id": "z", "x": 3, "colour": "green", "map": [[1, 0], [0, 1]]})
    assert isinstance(seen["map"], np.ndarray)
    with pytest.raises(InputError, match="unknown category 'green'"):
        observation_checker(STRICT)(seen)
