import dataclasses

import npl_tf
from npl_tf import RETURN, Trace, op
from npl_tf.traces.authorship import signed


def trace(letters):
    return Trace([*map(op, letters), RETURN], [{}] * (len(letters) + 1))


def numbers(traces, **options):
    return [suggestion.number for suggestion in npl_tf.suggest(traces, **options)]


def test_the_shortest_trace_of_each_habit_is_suggested_the_commonest_first():
    traces = list(map(trace, ["xyxyxy", "ab" * 9, "ab" * 30, "abab", "ab" * 5, "xyxy", ""]))
    assert numbers(traces) == [3, 5]
    assert numbers(traces, most=1) == [3]
    first, second = (suggestion.covered for suggestion in npl_tf.suggest(traces))
    assert 0.5 < first < second <= 1


def test_only_a_persons_trees_count_as_covered():
    tree = dataclasses.replace(trace("abab"), annotated=True)
    assert numbers([tree, trace("ababab"), trace("xy")]) == [2]
    assert numbers([signed(tree), trace("ababab"), trace("xy")]) == [0, 2]
    assert numbers([tree]) == numbers([]) == []


def test_words_tell_operations_apart_but_numbers_and_ids_do_not():
    def of(*values):
        return [Trace([op("go", value), RETURN], [{}] * 2) for value in values]

    assert numbers(of("left", "right", "left")) == [0, 1]
    assert numbers(of(1, 2, 3)) == numbers(of(*(f"user{n}" for n in range(20)))) == [0]
