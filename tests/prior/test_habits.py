"""The style that depends on the arguments of calls, and the parser that keeps to it."""

import json

from helpers import SPEC

import npl_tf
from npl_tf import RETURN, Codec, Limits, Trace, call, op
from npl_tf.prior.habits import Habit
from npl_tf.prior.style import Bigram, Style, style_of


def example(*moves):
    """For each pair, a call of P with that side, which performs B with that letter."""
    actions = [a for side, letter in moves for a in (call("P", side), op("B", 1, letter), RETURN)]
    return Codec(SPEC).encode(Trace([*actions, RETURN], [{}] * (len(moves) + 1), annotated=True))


def parsed_calls(annotated, letters):
    """Under a model for which every choice is as likely as any other."""
    model = npl_tf.NPL(SPEC, Limits(), style=style_of(annotated, SPEC), controller={"units": 2})
    model.set_weights([weight * 0 for weight in model.get_weights()])
    parses = npl_tf.parse(model, [example(*(("l", one) for one in word)) for word in letters])
    trees = [Codec(SPEC).decode_actions(parse.example["actions"]) for parse in parses]
    return ["".join(action.args[0] for action in tree if action.name == "P") for tree in trees]


def test_a_callees_operations_tell_its_argument():
    sides = {"u": "l", "v": "r"}
    annotated = [example(*((sides[one], one) for one in word)) for word in ("uuv", "vvu", "uv")]
    assert parsed_calls(annotated, ["u", "v", "vuvv"]) == ["l", "r", "rlrr"]


def test_the_order_of_calls_tells_their_arguments():
    annotated = [example(("r", a), ("l", b)) for a, b in ("uv", "vu", "ww")]
    assert parsed_calls(annotated, ["uu", "wv"]) == ["rl", "rl"]


def test_a_constant_or_unconfirmed_choice_is_no_habit():
    assert style_of([example(("l", "u"), ("r", "v"))], SPEC).habits == ()
    assert style_of([example(("l", "u"))] * 5, SPEC).habits == ()


def test_a_style_survives_json_and_is_read_from_the_rows_of_format_1():
    style = style_of([example(("r", a), ("l", b)) for a, b in ("uv", "vu", "ww")], SPEC)
    assert style.habits
    assert Style.of(json.loads(json.dumps(style.get_config()))) == style
    assert Style.of([[0, 0, 4], [0, 0, 0, 0, 2, 1, 1, 0, 2, 1, 0, 1]]) == Style(
        (Bigram(0, 0, 4),), (Habit((0, 0, 0, 0), (2, 1, 1, 0), kind=2, name=1, slot=0, value=1),)
    )
