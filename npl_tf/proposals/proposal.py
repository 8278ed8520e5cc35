"""Chooses among the hierarchies that could lie behind flat traces."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from npl_tf.proposals.blocks import find_blocks, path_of
from npl_tf.proposals.brackets import calls_between, find_brackets, has_arguments
from npl_tf.proposals.names import new_name
from npl_tf.proposals.segments import find_segments
from npl_tf.scripts.induction import Induction, induce
from npl_tf.scripts.interpreter import Interpreter
from npl_tf.scripts.replay import replay
from npl_tf.scripts.search.rules import Effort
from npl_tf.traces.inference import infer_spec
from npl_tf.traces.marks import calls_of
from npl_tf.traces.spec import Spec
from npl_tf.traces.trace import Action, Mark, Trace, call
from npl_tf.traces.trees import build_tree, spread_marks, with_marks

_EFFORT = 12_000  # for the flat script; recursion gets half as much, and blocks a third
_MOST_BRACKETS = 3
_SAMPLED_STEPS = 4000  # in which brackets are looked for
_GROWTH_BITS = 40  # a script that needs this much more for the longest traces has memorised them
_CALL_BITS = 24  # what a program's own name and frame may add to a script that it tidies


class Proposal(NamedTuple):
    """A call tree for each trace. No person has confirmed them.

    Attributes:
        trees: Each trace's actions, with the proposed calls.
        induction: The search for a script. If it found one, the trees are that script's, but for
            marks that no script could keep.
    """

    trees: list[list[Action]]
    induction: Induction


def propose(traces: Iterable[Trace], spec: Spec | None = None) -> Proposal:
    """The trees of the shortest script that explains the traces, or else repeated segments."""
    marked = [trace.flat() for trace in traces]
    spec = spec or infer_spec(marked)
    traces = [dataclasses.replace(trace, marks=[]) for trace in marked]
    found = _flat_script(traces, spec)
    if not found.conflict and not _is_tested(found, traces):
        recursive = _recursive_script(traces, spec)
    else:
        recursive = None
    if recursive and (not found.script or recursive.bits < found.bits):
        found = recursive
    elif found.script:
        found = _with_blocks(found, traces, spec)
    if found.script:
        trees = [found.trees[index] for index in range(len(traces))]
    else:
        # Segments are a poor guess beside the calls that a person has marked.
        guess = not any(trace.marks for trace in marked)
        segments = find_segments(traces, _names(spec)) if guess else [[]] * len(traces)
        trees = list(map(build_tree, traces, segments, strict=True))
        found = dataclasses.replace(found, to_annotate=(), open_to_parses=False)
    if any(trace.marks for trace in marked):
        return _keeping_marks(Proposal(trees, found), marked, spec)
    return Proposal(trees, found)


def _keeping_marks(proposal: Proposal, traces: Sequence[Trace], spec: Spec) -> Proposal:
    """A proposed program whose call a person has marked takes that name. Other marks are added."""
    renamed = {}
    for trace, tree in zip(traces, proposal.trees, strict=True):
        proposed = {one[1:]: one.call for one in calls_of(tree)} if trace.marks else {}
        for mark in (one for one in trace.marks if one[1:] in proposed):
            renamed[proposed[mark[1:]]] = mark.call
    named = [[renamed.get(action, action) for action in tree] for tree in proposal.trees]
    trees = list(map(with_marks, named, traces, spread_marks(traces), strict=True))
    for attempt in (trees, named) if proposal.induction.script else ():
        if (found := _induce(traces, map(calls_of, attempt), spec, Effort(_EFFORT))).script:
            marks = (trace.marks for trace in traces)
            return Proposal(list(map(with_marks, attempt, traces, marks, strict=True)), found)
    return Proposal(trees, proposal.induction)


def _names(spec: Spec) -> set[str]:
    return {symbol.name for symbol in (*spec.operations, *spec.programs)}


def _induce(
    traces: Sequence[Trace], stretches: Iterable[Iterable[Mark]], spec: Spec, effort: Effort
) -> Induction:
    """As if the stretches were annotations."""
    trees = map(build_tree, traces, stretches, strict=True)
    annotated = [
        dataclasses.replace(trace, actions=tree, annotated=True, marks=[])
        for trace, tree in zip(traces, trees, strict=True)
    ]
    return induce(annotated, spec, effort=effort)


def _is_tested(found: Induction, traces: Sequence[Trace]) -> bool:
    """Whether most traces only tested a script, which so had no chance to memorise them."""
    return bool(found.script) and 2 * len(found.fitted) < len(traces)


def _flat_script(traces: Sequence[Trace], spec: Spec) -> Induction:
    """A script without calls can imitate recursion to some depth, by growing with that depth."""
    found = _induce(traces, [()] * len(traces), spec, Effort(_EFFORT))
    lengths = sorted(len(trace.actions) for trace in traces)
    shorter = [trace for trace in traces if len(trace.actions) < lengths[-1 - len(lengths) // 10]]
    if not found.script or not shorter or _is_tested(found, traces):
        return found
    small = _induce(shorter, [()] * len(shorter), spec, Effort(_EFFORT))
    if not small.script or found.bits <= small.bits + _GROWTH_BITS:
        return found
    interpreter = Interpreter(small.script)
    if all(replay(interpreter, trace, whole=False).outcome.exact for trace in traces):
        return found
    return Induction(None, reason="a script without calls grows with the length of the traces")


def _recursive_script(traces: Sequence[Trace], spec: Spec) -> Induction | None:
    stride = max(sum(len(trace.actions) for trace in traces) // _SAMPLED_STEPS, 1)
    sample, effort = traces[::stride], Effort(_EFFORT / 2)
    scripts = []
    for brackets in find_brackets(sample)[:_MOST_BRACKETS]:
        trace, (start, end) = next((t, p) for t in sample for p in brackets.pairs(t)[:1])
        names = [action.name for action in trace.operations[start : end + 1]]
        own = new_name(names, _names(spec))
        # The top-level program calls itself; or another does, which may need arguments.
        for name, anchor in [(None, None), (own, None), (own, 0.5), (own, 0.0), (own, 1.0)]:
            stretches = [calls_between(brackets, t, name or t.program, anchor) for t in traces]
            if anchor is None or has_arguments(stretches):
                found = _induce(traces, stretches, spec, effort)
                if found.script:
                    scripts.append(found)
                    break
    return min(scripts, key=lambda found: found.bits, default=None)


def _with_blocks(flat: Induction, traces: Sequence[Trace], spec: Spec) -> Induction:
    """Makes programs of all blocks or, if the script would grow, of those that keep it short."""
    candidates, effort = list(_blocks(flat, traces, spec)), Effort(_EFFORT / 3)

    def tried(blocks: Sequence[list[list[Mark]]]) -> Induction | None:
        stretches = ([one for own in some for one in own] for some in zip(*blocks, strict=True))
        found = _induce(traces, stretches, spec, effort)
        short = found.script and found.bits <= flat.bits + _CALL_BITS * len(blocks)
        return found if short else None

    if len(candidates) > 1 and (found := tried(candidates)):
        return found
    best, kept = flat, list[list[list[Mark]]]()
    for block in candidates:
        if found := tried([*kept, block]):
            best = found
            kept.append(block)
    return best


def _blocks(flat: Induction, traces: Sequence[Trace], spec: Spec) -> Iterator[list[list[Mark]]]:
    """For each block, its calls in each trace."""
    assert flat.script is not None
    interpreter, taken = Interpreter(flat.script), _names(spec)
    paths = [path_of(interpreter, trace) for trace in traces]
    for name, program in flat.script.programs.items():
        own = [
            path if trace.program == name else [] for trace, path in zip(traces, paths, strict=True)
        ]
        for block in find_blocks(flat.script, name, own):
            ends = [program.nodes[node].name for node in (block.first, block.last)]
            action = call(new_name(ends, taken))
            yield [[Mark(action, *pair) for pair in block.stretches(path)] for path in own]
