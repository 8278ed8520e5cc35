"""Independent readings of the mathematics, in plain Python and NumPy. Nothing is shared with the
losses: a controller here is a function of (position, embedding, state) that returns a Verdict."""

import collections
from typing import NamedTuple

import numpy as np


class Verdict(NamedTuple):
    state: np.ndarray
    op: float  # the probability of performing the trace's next operation
    push: float
    pop: float
    callee: np.ndarray


def enumerate_runs(length, finished, depth, allowed):
    """Every run of `length` operations as a string: O, ( for a call and ) for a return.

    `allowed(prefix)` says whether a run may begin so.
    """
    complete, prefixes = [], [""]
    while prefixes:
        run = prefixes.pop()
        level, done = run.count("(") - run.count(")"), run.count("O")
        if not finished and done == length:
            complete.append(run)
            continue
        if done == length and level == 0:
            complete.append(run + ")")
        moves = "O" * (done < length) + "(" * (level + 1 < depth) + ")" * (level > 0)
        prefixes += [run + move for move in moves if allowed(run + move)]
    return complete


def run_probability(controller, embedding, state_size, run):
    """The probability of one run, with an exact stack."""
    stack, position, probability = [(embedding, np.zeros(state_size))], 0, 1.0
    for move in run:
        embedding, state = stack.pop()
        verdict = controller(position, embedding, state)
        probability *= {"O": verdict.op, "(": verdict.push, ")": verdict.pop}[move]
        if move != ")":
            stack.append((embedding, verdict.state))
        if move == "(":
            stack.append((verdict.callee, np.zeros(state_size)))
        position += move == "O"
    return probability


def lattice_probability(controller, embedding, state_size, length, finished, depth, route):
    """A lattice, node by node.

    A node is (order, tag, position, level). `route(node, move)` gives the next node's order and
    tag, or None if the move leaves the lattice. Nodes are visited in increasing order.
    """
    arrivals = collections.defaultdict(list)
    arrivals[(*route(None, None), 0, 0)].append((1.0, [(embedding, np.zeros(state_size))]))
    total = 0.0
    while arrivals:
        node = min(arrivals)
        *_, position, level = node
        incoming = arrivals.pop(node)
        mass = sum(weight for weight, _ in incoming)
        if not finished and position == length:
            total += mass
            continue
        stack = [
            tuple(sum(w * s[frame][part] for w, s in incoming) / mass for part in (0, 1))
            for frame in range(level + 1)
        ]
        verdict = controller(position, *stack[-1])
        updated = [*stack[:-1], (stack[-1][0], verdict.state)]
        if position == length and level == 0 and route(node, "end"):
            total += mass * verdict.pop
        called = [*updated, (verdict.callee, np.zeros(state_size))]
        for move, possible, probability, place, after in [
            ("O", position < length, verdict.op, (position + 1, level), updated),
            ("(", level + 1 < depth, verdict.push, (position, level + 1), called),
            (")", level > 0, verdict.pop, (position, level - 1), stack[:-1]),
        ]:
            if possible and (key := route(node, move)):
                arrivals[key + place].append((mass * probability, after))
    return total


def ctc_probability(controller, inputs, embedding, state_size, length, finished, depth, num_steps):
    """Section 3.2. The controller takes the averaged input, and `op` has one entry a position."""
    y = np.eye(length + 1)[0]
    empty = np.zeros(len(embedding) + state_size)
    stack = np.array([np.r_[embedding, np.zeros(state_size)]] + [empty] * (depth - 1))
    total = 0.0 if finished or length else 1.0
    for _ in range(num_steps):
        top, state = np.split(stack[0], [len(embedding)])
        verdict = controller(y @ inputs[: length + 1] / y.sum(), top, state)
        performed = np.r_[0, y[:-1] * verdict.op[:length]]
        total += y[-1] * verdict.pop if finished else performed[-1]
        updated = np.array([np.r_[top, verdict.state], *stack[1:]])
        called = np.array([np.r_[verdict.callee, np.zeros(state_size)], *updated[:-1]])
        stack = performed.sum() * updated + y.sum() * (
            verdict.push * called + verdict.pop * np.array([*stack[1:], empty])
        )
        y = performed + y * (verdict.push + verdict.pop)
        stack /= y.sum()
    return total


def paper_route(num_steps):
    def route(node, move):
        if node is None:
            return (0, None)
        return (node[0] + 1, None) if node[0] < num_steps else None

    return route


def linear_route(transitions):
    def route(node, move):
        if node is None:
            return ((0, 0), None)
        position, since = node[0]
        if move in ("O", "end"):
            return ((position + 1, 0), None)
        return ((position, since + 1), None) if since < transitions else None

    return route


def returns_then_calls_route(node, move):
    if node is None:
        return ((0, 0, 0), "returning")
    _, tag, position, level = node
    if move in ("O", "end"):
        return ((position + 1, 0, -level), "returning")
    if move == "(":
        return ((position, 1, level + 1), "calling")
    return ((position, 0, 1 - level), "returning") if tag == "returning" else None
