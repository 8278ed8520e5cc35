"""The stages of a training run, and the numbers that decide its course.

A run is a list of epochs, grouped in rounds. The numbers that a user may change are in a `Preset`
or, for a memory model, a `Training`. docs/training.md gives the reasons for these.
"""

import enum
from typing import NamedTuple


class Phase(enum.StrEnum):
    WARM_UP = "warm-up"  # the annotated traces alone
    LATTICE = "lattice"  # those, and the likelihood of the flat traces
    HARDEN = "harden"  # hard EM: parse the flat traces, and learn from their trees
    SMOOTH = "smooth"  # the same with strong regularisation, for noisy demonstrations
    ALTERNATE = "alternate"  # the paper's: one trace a step, of either kind


class Stage(NamedTuple):
    """How a phase trains. Its numbers multiply the preset's."""

    learning_rate: float = 1.0
    state_noise: float = 1.0
    weight_decay: float = 1.0
    flat: bool = False  # whether it learns from flat traces as they are
    parsed: bool = False  # whether it learns from their parsed trees
    prioritised: bool = False  # whether it favours calls that have a high loss


STAGES = {
    Phase.WARM_UP: Stage(learning_rate=0.5),
    Phase.LATTICE: Stage(learning_rate=0.5, flat=True),
    Phase.HARDEN: Stage(parsed=True, prioritised=True),
    Phase.SMOOTH: Stage(learning_rate=0.5, state_noise=4.0, weight_decay=4.0, parsed=True),
    Phase.ALTERNATE: Stage(flat=True),
}

PARSES = (0, 20)  # when the flat traces are parsed, in percent of a round's hardening
LATER_HARDENING = 2  # how many times longer than the first round a later one hardens
PAPER_DECAY, PAPER_DECAY_STEPS = 0.95, 10_000
LEAST_EPOCHS = 24  # of a shortened round

ACTIONS_PER_BATCH = 512
TRACES_PER_BATCH = 16
MOST_SHRINKING = 16  # how many times smaller those are for very large observations
LATTICE_PREFIX = 256  # the lattice sees a trace as if it were cut off after so many steps
PARSED_OPERATIONS = 2**16  # about what the first round hardens on; each later one doubles it
VALIDATED_OPERATIONS = 2**15  # about the most that are replayed after each epoch

# New weights are worse than the best if their share of right operations is lower by both of these.
WORSE_BY, WORSE_BY_STANDARD_ERRORS = 0.002, 2
FAR_OFF = 0.1  # a round that leaves more of the training traces wrong is not merely unlucky
DETAIL_ROUND = 2  # counted from 0: from this round on, the encoder always sees all of a grid
APPROXIMATE = 0.8  # the share of operations that a model of noisy demonstrations must get right
# Sampling gets a run out of a circle, but only where demonstrations seldom repeat an observation.
RARE_REPEATS = 0.25

# Without a script, a run asks after so many steps whether more would be of any use, and so often.
FIRST_LOOK, LOOKS = 300, 2
HOPELESS, HOPELESS_IF_NOISY = 0.25, 0.55  # shares of right operations, below which they are not
MEMORISED = 0.5  # a network that replays more of its annotated traces may only lack data
SMALL_GAP = 0.05  # between its shares of right operations on those and on held-out traces
GUESSWORK = 0.5  # a span F1 below which parsed trees are not worth learning from
MOSTLY_EXACT = 0.9  # a network that replays this share of held-out traces also does the parsing
NEARLY_ALL = 0.98  # of the annotated calls
GOOD_PARSING = 0.9  # a span F1 that is of use even if a blind guess does as well

# The memory models.
MEMORY_STEPS_PER_EPOCH, MEMORY_LEAST_EPOCHS = 100, 10
MEMORY_VALIDATION_COUNT = 256
MEMORY_LEARNED = 0.95  # the share of validation examples to solve for the verdict "learned"
MEMORY_NO_RESTART = 0.99  # and the share beyond which no further round is tried


class Epoch(NamedTuple):
    round: int
    learning_rate: float
    phase: Phase | None = None  # only an NPL model's training has phases
    restart: bool = False  # new weights first
    parse: bool = False  # parse the flat traces first
    check: bool = False  # it ends a round, after which the run stops if it has learned


def falling_rates(first: float, count: int) -> list[float]:
    """A rate for each epoch, which falls to zero over the second half."""
    return [first * min(1, (2 * (count - epoch) - 1) / count) for epoch in range(count)]


def as_round(epochs: list[Epoch], restart: bool) -> list[Epoch]:
    epochs = [epochs[0]._replace(restart=restart), *epochs[1:]]
    return [*epochs[:-1], epochs[-1]._replace(check=True)]


def plain_plan(learning_rate: float, epochs: int, rounds: int = 1) -> list[Epoch]:
    """Rounds of so many epochs, each from new weights and with a falling rate."""
    rates = falling_rates(learning_rate, epochs)
    return [e for i in range(rounds) for e in as_round([Epoch(i, r) for r in rates], i > 0)]
