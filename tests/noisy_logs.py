"""Logs that no program can replay, from a random grammar."""

import numpy as np

from npl_tf.traces.trace import RETURN, Trace, call, op


def noisy_trace(rng, *, depth=3, noise=0.05, calls=(2, 5)):
    """BLOCK calls itself, FETCH(source) begins by reading that source, and NOTE may be empty."""

    def do(name, *args):
        if rng.random() < noise:
            return [op("tick")] * rng.integers(2)
        return [op(name, *args)]

    def fetch():
        source = str(rng.choice(["disk", "net"]))
        return [call("FETCH", source), op("read", source), *do("tick") * rng.integers(3), RETURN]

    def note():
        return [call("NOTE"), *[op("write"), *do("flush")] * (rng.random() < 0.9), RETURN]

    def body(level, count):
        actions = []
        for kind in rng.choice(4, count, p=[0.25, 0.2, 0.1, 0.45]):
            if kind == 3 and level < depth:
                inside = body(level + 1, rng.integers(1, 4))
                actions += [call("BLOCK"), *do("open"), *inside, *do("close"), RETURN]
            else:
                actions += fetch() if kind % 3 == 0 else note() if kind == 1 else do("wait")
        return actions

    actions = [*body(1, rng.integers(*calls)), RETURN]
    trace = Trace(actions, [], annotated=True)
    trace.observations = [{}] * (len(trace.operations) + 1)
    return trace


def noisy_traces(count, annotated=None, *, seed=0, **options):
    rng = np.random.default_rng(seed)
    traces = [noisy_trace(rng, **options) for _ in range(count)]
    return (
        traces if annotated is None else traces[:annotated] + [t.flat() for t in traces[annotated:]]
    )
