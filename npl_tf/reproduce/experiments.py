"""Which runs each experiment needs."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

# Each baseline tries these learning rates and weight decays on a draw of its own, and keeps the
# pair that validates best. The first is the recipe's.
CANDIDATES = ((2e-2, 0.03), (6e-3, 0.03), (2e-2, 0.3))
TUNING_DATA_SEED = 1000
QUICK_STEPS = 240

SEQUENCE_METHODS = ("seq2seq", "s2s-easy")
OBJECTIVES = {"linear": "NPL, linear", "paper": "NPL, the paper's", "ctc": "CTC + StackRNN"}


@dataclasses.dataclass(frozen=True)
class Protocol:
    """How much to run.

    Attributes:
        quick: Short training, few points and no tuning: to see that everything works.
        paper: The paper's points and numbers of seeds.
        preset: "default" or "paper": how NPL and NPI train in the paper's two figures.
        seeds: In place of the experiment's own number.
    """

    quick: bool = False
    paper: bool = False
    preset: str = "default"
    seeds: int | None = None


class Setting(NamedTuple):
    """All that fixes a run, but for its seed."""

    task: str
    method: str
    traces: int
    annotated: int
    sizes: tuple[int, ...]  # of the test problems
    problems: int  # test problems of each size
    preset: str = "default"
    steps: int | None = None  # of one round, in place of the preset's rounds
    rate: float | None = None
    decay: float | None = None
    data_seed: int = 0

    @property
    def name(self) -> str:
        parts = self._asdict() | {"sizes": ".".join(map(str, self.sizes))}
        return "_".join(f"{key}={value}" for key, value in parts.items() if value is not None)


class Point(NamedTuple):
    series: str
    x: int
    setting: Setting
    size: int


class Experiment(NamedTuple):
    title: str
    x_label: str
    seeds: int
    points: Sequence[Point]


def tuning_candidates(setting: Setting, protocol: Protocol) -> list[Setting]:
    """The runs that choose a baseline's optimizer on its task. None for our own methods."""
    baselines = ("npi", "flat-lstm", "ctc-alone", *SEQUENCE_METHODS)
    if protocol.quick or setting.method not in baselines or setting.preset == "paper":
        return []
    if setting.task == "nanocraft":
        setting = setting._replace(traces=128, annotated=16)
    elif setting.task == "addition":
        # What suits NPI with 10 annotated traces, where it fails anyway, may hinder it with all.
        setting = setting._replace(traces=160, annotated=max(setting.annotated, 10))
    trial = setting._replace(sizes=(), problems=0, data_seed=TUNING_DATA_SEED)
    return [trial._replace(rate=rate, decay=decay) for rate, decay in CANDIDATES]


def _over_sizes(settings: dict[str, Setting]) -> list[Point]:
    return [Point(name, size, s, size) for name, s in settings.items() for size in s.sizes]


def _figure5(protocol: Protocol) -> Experiment:
    totals: Sequence[int] = (64,) if protocol.quick else (64, 128, 256)
    counts: Sequence[int] = (4, 16) if protocol.quick else (4, 16, 64)
    counts = (4, 8, 16, 32, 64, 128, 256) if protocol.paper else counts

    def point(series: str, x: int, method: str, traces: int, annotated: int) -> Point:
        preset = protocol.preset if method in ("npl", "npi") else "default"
        return Point(
            series, x, Setting("nanocraft", method, traces, annotated, (6,), 500, preset), 6
        )

    points = [point(f"NPL-{n}", k, "npl", n, k) for n in totals for k in counts if k <= n]
    points += [point("NPI", k, "npi", max(k, totals[0]), k) for k in counts]
    for name, method in (("Seq", "seq2seq"), ("Flat LSTM", "flat-lstm")):
        points += [point(f"{name}-{n}", k, method, n, 0) for n in totals for k in counts]
    title = "Figure 5: NanoCraft, fully observable"
    return Experiment(title, "annotated traces", 10 if protocol.paper else 3, points)


def _figure7(protocol: Protocol) -> Experiment:
    sizes = (5, 10, 20) if protocol.quick else (5, 10, 20, 50, 200, 1000)
    runs = {
        "NPL-16-1": ("npl", 160, 10),
        "NPI-1": ("npi", 160, 10),
        "NPI-16": ("npi", 160, 160),
        "S2S-Easy-16": ("s2s-easy", 160, 0),
        "S2S-Easy-32": ("s2s-easy", 320, 0),
        "Seq-32": ("seq2seq", 320, 0),
        "Flat LSTM-16": ("flat-lstm", 160, 0),
    }
    settings = {
        name: Setting("addition", *run, sizes, 100, protocol.preset if "NP" in name else "default")
        for name, run in runs.items()
    }
    seeds = 100 if protocol.paper else 5
    return Experiment("Figure 7: addition", "digits", seeds, _over_sizes(settings))


def _table1(protocol: Protocol) -> Experiment:
    settings = {
        name: Setting("short-addition", f"{lattice}-alone", 96, 1, (3, 20), 100, steps=800)
        for lattice, name in OBJECTIVES.items()
    }
    title = "Table 1: each objective alone, on sums of 1 to 3 digits"
    return Experiment(title, "digits", 10 if protocol.paper else 3, _over_sizes(settings))


def _expression(protocol: Protocol) -> Experiment:
    sizes = (3, 6) if protocol.quick else (3, 4, 6, 12, 30, 200)
    settings = {
        "NPL": Setting("expression", "npl", 126, 1, sizes, 100),
        "Flat LSTM": Setting("expression", "flat-lstm", 126, 0, sizes, 100),
    }
    seeds = 10 if protocol.paper else 5
    return Experiment("Expression, trained to depth 3", "depth", seeds, _over_sizes(settings))


def _ablation(protocol: Protocol) -> Experiment:
    sizes = (10, 20) if protocol.quick else (10, 100, 1000)
    methods = {
        "lattice alone": "linear-alone",
        "with hardening": "no-penalty",
        "with the style penalty": "npl",
        "the penalty without the lattice": "no-lattice",
        "one-hot digits": "one-hot",
    }
    settings = {
        name: Setting("addition", method, 160, 1, sizes, 100, steps=2400)
        for name, method in methods.items()
    }
    title = "The recipe's parts: one round of addition, 1 of 160 traces annotated"
    return Experiment(title, "digits", 10 if protocol.paper else 3, _over_sizes(settings))


_PLANS: dict[str, Callable[[Protocol], Experiment]] = {
    "figure5": _figure5,
    "figure7": _figure7,
    "table1": _table1,
    "expression": _expression,
    "ablation": _ablation,
}
NAMES = tuple(_PLANS)


def plan(name: str, protocol: Protocol) -> Experiment:
    experiment = _PLANS[name](protocol)
    if protocol.quick:
        points = [
            point._replace(setting=point.setting._replace(steps=QUICK_STEPS, problems=20))
            for point in experiment.points
        ]
        experiment = experiment._replace(seeds=1, points=points)
    return experiment._replace(seeds=protocol.seeds or experiment.seeds)
