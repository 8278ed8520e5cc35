"""Learns a script from traces: a few with call trees, and any number without.

A script is fitted to the trees, and run on the flat traces. Those that it explains get their trees
for free. For a few of the others a tree is guessed, and the script is fitted again. So only a few
traces are ever fitted, and all the others test the result.

A wrong guess can only make the script longer. So there are several ways to guess, and the shortest
script that explains every trace wins.
"""

import contextlib
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from npl_tf.scripts.conflicts import find_conflict
from npl_tf.scripts.expressions import Expression
from npl_tf.scripts.interpreter import Interpreter
from npl_tf.scripts.repair import repair
from npl_tf.scripts.replay import replay
from npl_tf.scripts.script import Script
from npl_tf.scripts.search.assembly import Fit, Fitter, Slot
from npl_tf.scripts.search.rules import Effort, TooHardError
from npl_tf.scripts.survey import survey
from npl_tf.traces.inference import infer_spec
from npl_tf.traces.marks import keeps_marks
from npl_tf.traces.spec import Spec
from npl_tf.traces.trace import Action, Trace
from npl_tf.traces.trees import spread_marks, with_marks

Trees = dict[int, list[Action]]  # by a trace's index
# From a script and some traces that it fails to trees for them, the likeliest first.
_Guesser = Callable[[Interpreter, Sequence[int]], Trees]

_EFFORT = 16_000  # a unit takes under a millisecond
_VALUE_COSTS = (2.5, 0.5)  # a repair trusts the script's arguments, or else its branches
_GROWTH_BITS = 50  # a script that grew by more than this may rest on wrong guesses
_MOST_ROUNDS = 24
_PATIENCE = 3  # rounds that explain no more traces than the best did
_MOST_LONE_BRANCHES = 2
_MOST_SUGGESTIONS = 3

# Budgets, in steps of traces.
_FIRST_STEPS = 1500  # of annotated trees, at first
_ADDED_STEPS = 400  # of other trees, in a round
_TRIED_STEPS = 8000  # on which scripts are tried, until one explains all of those
_SURVEYED_STEPS = 2**17


@dataclasses.dataclass(frozen=True)
class Induction:
    """What the search found. Traces are known by their indices.

    Attributes:
        script: None unless it explains every trace.
        trees: That script's tree for each trace.
        reason: Why there is no script.
        conflict: Whether the reason is that two traces contradict each other.
        to_annotate: Without a script, flat traces that the nearest one failed. With one, traces
            that take its branches which no annotated trace shows.
        open_to_parses: Whether other trees for the flat traces could yet lead to a script.
        bits: The script's length.
        fitted: The traces that it was fitted to. The others only tested it.
    """

    script: Script | None
    trees: Mapping[int, list[Action]] = dataclasses.field(default_factory=dict)
    reason: str | None = None
    conflict: bool = False
    to_annotate: Sequence[int] = ()
    open_to_parses: bool = False
    bits: float = 0.0
    fitted: Sequence[int] = ()


class _Attempt(NamedTuple):
    fit: Fit
    fitted: Trees
    trees: Trees  # of the traces that it explains
    failing: list[int]  # of those that it was tried on

    @property
    def rank(self) -> tuple[int, float]:
        return -len(self.trees), self.fit.bits


def induce(
    traces: Iterable[Trace],
    spec: Spec | None = None,
    *,
    parses: Trees | None = None,
    effort: Effort | None = None,
) -> Induction:
    """Looks for the shortest script that explains every trace.

    Args:
        traces: At least one is annotated.
        spec: Theirs, if it is known.
        parses: Another parser's trees for flat traces, the surest first. Some may be wrong. They
            are then the guesses; otherwise the script's own repairs are.
        effort: The work that it may do, which several searches can share.
    """
    traces = list(traces)
    if conflict := find_conflict(traces):
        return Induction(None, reason=conflict, conflict=True)
    search = _Search(traces, spec or infer_spec(traces), effort or Effort(_EFFORT))
    guessers: list[_Guesser] = [functools.partial(search.repairs, cost) for cost in _VALUE_COSTS]
    if parses is not None:
        guessers = [lambda _, failing: {i: parses[i] for i in parses if i in set(failing)}]
    try:
        best = first = search.vary(search.first_attempt())
    except TooHardError as error:
        return Induction(None, reason=str(error))
    # Annotated trees leave nothing to guess.
    ways = itertools.product(guessers, (False, True))
    for guess, afresh in itertools.islice(ways, 1 if all(t.annotated for t in traces) else None):
        if not (best.failing or best.fit.wrong or best.fit.bits > first.fit.bits + _GROWTH_BITS):
            break
        with contextlib.suppress(TooHardError):
            start = search.afresh(best) if afresh else first
            best = min(best, search.improve(start, guess), key=lambda attempt: attempt.rank)
    if best.failing and any(trace.marks for trace in traces):
        # A script that acts rightly is worth having even if its calls are not the marked ones.
        unmarked = [dataclasses.replace(trace, marks=[]) for trace in traces]
        if (found := induce(unmarked, spec, parses=parses)).script:
            return found
    return search.failure(best) if best.failing else search.success(best)


class _Search:
    def __init__(self, traces: Sequence[Trace], spec: Spec, effort: Effort) -> None:
        self._traces, self._fields, self._effort = traces, spec.fields, effort
        self._fitter = Fitter(spec.fields, self._effort)
        # Any stretch of this order is spread evenly over the traces, which often come sorted.
        self._order = sorted(range(len(traces)), key=lambda index: index * 0.6180339887 % 1)
        self._annotated = {i: traces[i].actions for i in self._order if traces[i].annotated}
        self._annotated_programs = {a.name for tree in self._annotated.values() for a in tree}
        self._spread = spread_marks(traces)
        self._tried = self._take(self._order, _TRIED_STEPS)

    def _take(self, indices: Iterable[int], steps: int) -> list[int]:
        """The first of some traces, until they have that many steps."""
        taken = []
        for index in indices:
            if steps <= 0:
                break
            taken.append(index)
            steps -= len(self._traces[index].actions)
        return taken

    def _shortest(self, indices: Iterable[int]) -> list[int]:
        return sorted(indices, key=lambda index: len(self._traces[index].actions))

    def first_attempt(self) -> _Attempt:
        """From annotated trees alone: enough of them, and some that show each program."""
        chosen, shown = self._take(self._annotated, _FIRST_STEPS), set[object]()
        for index in [*chosen, *self._annotated]:
            names = {action[:2] for action in self._annotated[index]} | {
                self._traces[index].program
            }
            chosen += [index] * bool(names - shown)
            shown.update(names)
        return self._attempt({index: self._annotated[index] for index in chosen})

    def _attempt(self, fitted: Trees) -> _Attempt:
        fit = self._fitter.fit((self._traces[i], tree) for i, tree in sorted(fitted.items()))
        tried = dict.fromkeys([*fitted, *self._tried])
        trees = self._explained(fit.script(), tried)
        if len(trees) == len(tried):
            trees |= self._explained(fit.script(), (i for i in self._order if i not in tried))
            tried = dict.fromkeys(self._order)
        failing = [index for index in tried if index not in trees]
        self._tried += set(self._take(failing, _TRIED_STEPS)) - set(self._tried)
        return _Attempt(fit, fitted, trees, failing)

    def _explained(self, script: Script, indices: Iterable[int]) -> Trees:
        interpreter = Interpreter(script)
        runs = ((index, replay(interpreter, self._traces[index], whole=False)) for index in indices)
        return {
            index: run.actions
            for index, run in runs
            if run.outcome.right and keeps_marks(run.actions, self._traces[index].marks)
        }

    def _marked(self, tree: list[Action], index: int) -> list[Action]:
        """A guess with its trace's marks, and with those programs that only marks show."""
        trace, shown = self._traces[index], self._annotated_programs
        marks = [m for m in self._spread[index] if m in trace.marks or m.call.name not in shown]
        return with_marks(tree, trace, marks)

    def vary(self, attempt: _Attempt) -> _Attempt:
        """Tries other rules for the arguments of calls, since no flat trace shows those."""
        changes, trees = dict[Slot, Expression](), Trees()
        failing = self._take(attempt.failing, 2 * _ADDED_STEPS)
        for slot, rule in attempt.fit.alternatives() if failing else ():
            found = self._explained(attempt.fit.script(changes | {slot: rule}), failing)
            if len(found) > len(trees):
                changes[slot], trees = rule, found
        if not trees:
            return attempt
        return min(attempt, self._attempt(attempt.fitted | trees), key=lambda one: one.rank)

    def repairs(self, value_cost: float, interpreter: Interpreter, failing: Sequence[int]) -> Trees:
        indices = self._take(failing, 2 * _ADDED_STEPS)
        self._effort.spend(sum(len(self._traces[index].actions) for index in indices) / 10)
        found = {
            i: one for i in indices if (one := repair(interpreter, self._traces[i], value_cost))
        }
        # Traces that could be mended in several ways wait until the others have taught the script.
        lead = max((one.lead for one in found.values()), default=0)
        clear = [index for index, one in found.items() if one.lead >= lead / 2]
        return {index: found[index].tree for index in sorted(clear, key=lambda i: found[i].cost)}

    def afresh(self, attempt: _Attempt) -> _Attempt:
        """Fits other traces that a script explains, which sheds the branches of wrong guesses."""
        unfitted = sorted(attempt.trees, key=lambda index: index in attempt.fitted)
        others = self._take((i for i in unfitted if i not in self._annotated), 3 * _ADDED_STEPS)
        kept = {index: tree for index, tree in attempt.fitted.items() if index in self._annotated}
        return self._attempt(kept | {index: attempt.trees[index] for index in others})

    def improve(self, attempt: _Attempt, guess: _Guesser) -> _Attempt:
        """Adds trees and fits again, while that explains more traces."""
        best, waited, known = attempt, 0, dict(self._annotated)
        with contextlib.suppress(TooHardError):
            for _ in range(_MOST_ROUNDS):
                if not attempt.failing or waited == _PATIENCE:
                    break
                known |= attempt.trees
                # A guess that the script did not take up is dropped, and may be guessed again.
                fitted = {index: known[index] for index in attempt.fitted if index in known}
                new = [index for index in attempt.failing if index not in attempt.fitted]
                steps = _ADDED_STEPS * (1 + waited)
                unknown = [i for i in (*new, *attempt.failing) if i not in known]
                guesses = guess(Interpreter(attempt.fit.script()), list(dict.fromkeys(unknown)))
                for index in self._take(guesses, steps):
                    fitted[index] = self._marked(guesses[index], index)
                # Traces that were explained before, and some that still are, keep rules in place.
                spare = [i for i in new if i in known] + [
                    i for i in attempt.trees if i not in fitted
                ]
                fitted |= {index: known[index] for index in self._take(spare, steps // 2)}
                if fitted == attempt.fitted:
                    break
                attempt, waited = self._attempt(fitted), waited + 1
                if len(attempt.trees) > len(best.trees):
                    best, waited = attempt, 0
        return best

    def failure(self, attempt: _Attempt) -> Induction:
        flat = [index for index in self._shortest(attempt.failing) if index not in self._annotated]
        tried = len(attempt.trees) + len(attempt.failing)
        reason = f"the nearest script explains {len(attempt.trees):,} of {tried:,} traces"
        if flaw := attempt.fit.flaw():
            reason += f"; {flaw}"
        return Induction(
            None,
            reason=reason,
            to_annotate=flat[:_MOST_SUGGESTIONS],
            open_to_parses=bool(flat),
        )

    def success(self, attempt: _Attempt) -> Induction:
        left, self._effort.left = self._effort.left, math.inf  # rivals are few, and all are needed
        first = dict.fromkeys([*attempt.fitted, *self._annotated, *self._order])
        surveyed = {index: self._traces[index] for index in self._take(first, _SURVEYED_STEPS)}
        with_rivals = attempt.fit.script(with_rivals=True)
        script, lone, branches = survey(with_rivals, surveyed, self._fields)
        self._effort.left = left
        if len(lone) > _MOST_LONE_BRANCHES:
            lone = list(dict.fromkeys(lone))[:_MOST_SUGGESTIONS]
            names = "; ".join(self._traces[index].name for index in lone)
            return Induction(
                None,
                reason=f"a script would only memorise: it needs rules for single traces ({names})",
                to_annotate=[index for index in lone if index not in self._annotated],
                open_to_parses=True,
            )
        unshown = [one for one in branches if one and one.isdisjoint(self._annotated)]
        suggested: list[int] = []
        while unshown and len(suggested) < _MOST_SUGGESTIONS:
            candidates = self._shortest(sorted(set().union(*unshown)))
            suggested.append(max(candidates, key=lambda i: sum(i in one for one in unshown)))
            unshown = [one for one in unshown if suggested[-1] not in one]
        return Induction(
            script,
            attempt.trees,
            to_annotate=suggested,
            bits=attempt.fit.bits,
            fitted=list(attempt.fitted),
        )
