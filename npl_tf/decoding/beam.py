"""The compiled beam search for a flat trace's best call tree, over exact stacks.

Each trace has a beam of hypotheses that have all done the same operations. A step runs the
controller on them. Those that perform the next operation go to a waiting pool; the best calls and
returns become the beam. When none of those can compete, the pool becomes the beam. Hypotheses in
the pool with the same open calls are merged: the best stays, and takes the others' mass.

Hypotheses share their callers' frames. Each depth has a few places for frames, and a hypothesis
lists the place that it uses at each depth, so no step copies a stack.
"""

from typing import Any, NamedTuple

import tensorflow as tf

from npl_tf.backend.loops import repeat
from npl_tf.decoding.habit_charges import HabitCharges
from npl_tf.layers.choices import Choices
from npl_tf.losses.arcs import LOG_ZERO
from npl_tf.model.npl import NPL
from npl_tf.prior.style import EDGE, first_program_name, num_names
from npl_tf.traces.trace import OP, PAD, POP, PUSH

BEAM = 4
# Between two operations, unless annotations need more. Else a model that only calls never ends.
MAX_CALLS_IN_A_ROW = 64

_MARGIN = 25.0  # nats below the pool's best at which a hypothesis is dropped
_PLACES = 3 * BEAM  # the beam and the pool use up to 2·BEAM, and a step writes BEAM more


class Hypotheses(NamedTuple):
    """The first axes are `[batch, hypothesis]`."""

    score: tf.Tensor  # log-probability less penalties, minus the best one's at the last operation
    log_mass: tf.Tensor  # the same, summed over the hypotheses merged into this one
    frame: tf.Tensor  # [..., embedding + state]
    # int32 [..., 3]: the running program, a hash of all open calls, and the running call's number
    label: tf.Tensor
    previous: tf.Tensor  # int32: the name of the running program's last action
    previous_number: tf.Tensor  # int32: that action's number; both are `HabitCharges`'
    level: tf.Tensor  # int32: the number of callers
    places: tf.Tensor  # int32 [..., max_depth]: where each caller's frame is kept
    calls: tf.Tensor  # int32: since the last operation
    link: tf.Tensor  # int32 [..., 1 + action]: the hypothesis in the record before, and the action


class Search(NamedTuple):
    """The result for each trace."""

    actions: tf.Tensor  # int32 [batch, step, action], last action first
    log_confidence: tf.Tensor  # the best tree's share of all trees found
    log_prob: tf.Tensor  # of the best tree with its operations, less penalties
    complete: tf.Tensor  # bool: false if `max_steps` was too few
    too_deep: tf.Tensor  # bool: whether a hypothesis reached `max_depth`


def search(
    model: NPL,
    observations: tf.Tensor,
    targets: tf.Tensor,
    programs: tf.Tensor,
    penalty: float,
    max_steps: int,
    max_depth: int,
) -> Search:
    """Parses a batch of flat examples, whose padded actions are `targets`."""
    controller = model.controller.bind()
    choices, batch = controller.choices, programs.shape[0]
    projected = controller.project(model.encoder(observations))
    most_calls = max(MAX_CALLS_IN_A_ROW, 2 * model.style.transitions)
    contexts, penalties = model.style.penalty_tables(model.spec, penalty)
    habits = HabitCharges(model.style.habits, choices, penalty)
    first_program = first_program_name(model.spec)
    rows = tf.tile(tf.range(batch)[:, None], [1, BEAM])

    def body(counted: tuple[tf.Tensor, _Loop]) -> tuple[tf.Tensor, _Loop]:
        step, loop = counted
        beam = loop.beam
        here = tf.stack([tf.range(batch), loop.position], axis=1)
        target = tf.gather_nd(targets, here)[:, None]
        frames = tf.reshape(beam.frame, [batch * BEAM, -1])
        embedding = frames[:, : -controller.state_size]
        seen = tf.gather_nd(projected, tf.repeat(here, BEAM, axis=0))
        state = controller.advance(seen, embedding, frames[:, -controller.state_size :])
        log_probs = tf.reshape(controller.log_probs(state), [batch, BEAM, -1])
        log_probs -= habits.charges(beam.label[..., 2], beam.previous_number)
        frame = tf.reshape(tf.concat([embedding, state], axis=1), beam.frame.shape)
        beam = beam._replace(frame=frame)
        source = step * BEAM + tf.tile(tf.range(BEAM)[None, :, None], [batch, 1, 1])
        context = tf.gather_nd(contexts, tf.stack([beam.label[..., 0], beam.previous], axis=-1))
        charges = tf.gather(penalties, context)

        # The trace's own next action: an operation, the last return, or nothing if it was cut off.
        kind = target[..., 0]
        name = tf.tile(tf.where(kind == OP, 1 + target[..., 1], EDGE), [1, BEAM])
        charge = tf.reduce_sum(charges * tf.one_hot(name, num_names(model.spec)), axis=-1)
        gain = choices.select(log_probs, target) - tf.where(kind == PAD, 0.0, charge)
        gain = tf.where((kind == POP) & (beam.level > 0), LOG_ZERO, gain)
        performed = beam._replace(
            score=beam.score + gain,
            log_mass=beam.log_mass + gain,
            previous=name,
            previous_number=tf.tile(habits.number(target), [1, BEAM]),
            calls=tf.zeros_like(beam.calls),
            link=tf.concat([source, tf.tile(target, [1, BEAM, 1])], axis=-1),
        )
        pool = _merge(loop.pool, performed, all_alike=kind != OP)

        # Calls and returns.
        place = _free_places(beam, loop.pool)
        address = tf.stack([rows, beam.level, place], axis=-1)
        kept_frames = tf.tensor_scatter_nd_update(loop.frames, address, beam.frame)
        kept_labels = tf.tensor_scatter_nd_update(loop.labels, address, beam.label)
        at_level = tf.range(max_depth) == beam.level[..., None]
        beam = beam._replace(places=tf.where(at_level, place[..., None], beam.places))
        can_call = (beam.calls < most_calls) & (beam.level < max_depth - 1)
        log_pop = choices.of_kind(log_probs, POP) - charges[..., EDGE]
        log_push = tf.where(can_call, choices.of_kind(log_probs, PUSH), LOG_ZERO)
        score, chosen, actions = _best_moves(
            choices,
            log_probs,
            beam.score + tf.where(beam.level > 0, log_pop, LOG_ZERO),
            (beam.score + log_push)[..., None] - charges[..., first_program:],
        )
        old = _take(beam._replace(link=source), chosen)
        pushed = actions[..., 0] == PUSH
        level = tf.clip_by_value(old.level + tf.where(pushed, 1, -1), 0, max_depth - 1)
        address = tf.stack([rows, level, tf.gather(old.places, level, batch_dims=2)], axis=-1)
        callee = tf.pad(
            controller.embed_call(actions), [[0, 0], [0, 0], [0, controller.state_size]]
        )
        callee_label = tf.stack(
            [actions[..., 1], _hash(old.label[..., 1], actions), habits.number(actions)], axis=-1
        )
        floor = tf.maximum(pool.score[:, :1] - _MARGIN, pool.score[:, -1:])
        alive = (score > tf.maximum(floor, LOG_ZERO / 2)) & (kind != PAD)
        moved = Hypotheses(
            score=tf.where(alive, score, LOG_ZERO),
            log_mass=tf.where(alive, old.log_mass + (score - old.score), LOG_ZERO),
            frame=tf.where(pushed[..., None], callee, tf.gather_nd(kept_frames, address)),
            label=tf.where(pushed[..., None], callee_label, tf.gather_nd(kept_labels, address)),
            previous=tf.where(pushed, EDGE, first_program + old.label[..., 0]),
            previous_number=tf.where(
                pushed, habits.number(tf.zeros_like(actions)), old.label[..., 2]
            ),
            level=level,
            places=old.places,
            calls=old.calls + tf.cast(pushed, tf.int32),
            link=tf.concat([old.link, actions], axis=-1),
        )

        settled = ~tf.reduce_any(alive, axis=1)
        advance = settled & (kind[:, 0] == OP)
        best = tf.where(advance, pool.score[:, 0], 0.0)
        rescaled = pool._replace(
            score=pool.score - best[:, None], log_mass=pool.log_mass - best[:, None]
        )
        return step + 1, _Loop(
            beam=_where(advance, rescaled, moved),
            pool=pool._replace(score=tf.where(advance[:, None], LOG_ZERO, pool.score)),
            frames=kept_frames,
            labels=kept_labels,
            record=loop.record.write(step, loop.beam.link),
            position=loop.position + tf.cast(advance, tf.int32),
            log_prob=loop.log_prob + best,
            complete=settled & ~advance,
            too_deep=loop.too_deep | tf.reduce_any(alive & (level == max_depth - 1), axis=1),
        )

    start = _start(
        model, habits, controller.embed_program(programs), programs, max_steps, max_depth
    )
    _, end = repeat(
        lambda counted: (counted[0] < max_steps) & ~tf.reduce_all(counted[1].complete),
        body,
        (0, start),
        max_steps,
    )
    score = end.pool.score[:, 0]
    return Search(
        actions=_trace_back(end.record.stack(), end.pool.link[:, 0]),
        log_confidence=tf.minimum(score - end.pool.log_mass[:, 0], 0.0),
        log_prob=end.log_prob + score,
        complete=end.complete,
        too_deep=end.too_deep,
    )


class _Loop(NamedTuple):
    beam: Hypotheses
    pool: Hypotheses  # sorted, the best first
    frames: tf.Tensor  # [batch, level, place, embedding + state]
    labels: tf.Tensor  # int32 [batch, level, place, 3]
    record: tf.TensorArray  # the beam's links at each step
    position: tf.Tensor  # int32 [batch]: operations done
    log_prob: tf.Tensor
    complete: tf.Tensor
    too_deep: tf.Tensor


def _start(
    model: NPL,
    habits: HabitCharges,
    embedding: tf.Tensor,
    programs: tf.Tensor,
    max_steps: int,
    max_depth: int,
) -> _Loop:
    batch = programs.shape[0]
    zeros = tf.zeros([batch, BEAM], tf.int32)
    score = tf.tile([[0.0] + [LOG_ZERO] * (BEAM - 1)], [batch, 1])
    frame = tf.pad(embedding, [[0, 0], [0, model.controller.state_size]])
    top_level = programs[:, None, None] * tf.one_hot(zeros + 1, model.spec.action_size, 1, 0)
    beam = Hypotheses(
        score=score,
        log_mass=score,
        frame=tf.tile(frame[:, None], [1, BEAM, 1]),
        label=tf.stack([zeros + programs[:, None], zeros + 1, habits.number(top_level)], axis=-1),
        previous=zeros + EDGE,
        previous_number=habits.number(tf.zeros_like(top_level)),
        level=zeros,
        places=tf.zeros([batch, BEAM, max_depth], tf.int32),
        calls=zeros,
        link=tf.tile([[[-1] + [PAD] * model.spec.action_size]], [batch, BEAM, 1]),
    )
    return _Loop(
        beam=beam,
        pool=beam._replace(score=tf.fill([batch, BEAM], LOG_ZERO)),
        frames=tf.zeros([batch, max_depth, _PLACES, frame.shape[1]]),
        labels=tf.zeros([batch, max_depth, _PLACES, 3], tf.int32),
        record=tf.TensorArray(tf.int32, max_steps, element_shape=beam.link.shape),
        position=zeros[:, 0],
        log_prob=tf.zeros([batch]),
        complete=tf.zeros([batch], tf.bool),
        too_deep=tf.zeros([batch], tf.bool),
    )


def _merge(pool: Hypotheses, arrivals: Hypotheses, all_alike: tf.Tensor) -> Hypotheses:
    """The best of both, with those that have the same open calls merged."""
    both = tf.nest.map_structure(lambda *pair: tf.concat(pair, axis=1), pool, arrivals)
    key, score, order = both.label[..., 1], both.score, tf.range(2 * BEAM)
    alike = (key[:, :, None] == key[:, None]) | all_alike[..., None]
    alike &= score[:, None] > LOG_ZERO / 2
    mine, theirs = score[:, :, None], score[:, None]
    beaten = alike & ((theirs > mine) | ((theirs == mine) & (order < order[:, None])))
    both = both._replace(
        score=tf.where(tf.reduce_any(beaten, axis=2), LOG_ZERO, tf.maximum(score, LOG_ZERO)),
        log_mass=tf.reduce_logsumexp(tf.where(alike, both.log_mass[:, None], LOG_ZERO), axis=2),
    )
    return _take(both, tf.math.top_k(both.score, BEAM).indices)


def _free_places(beam: Hypotheses, pool: Hypotheses) -> tf.Tensor:
    """For the beam's k-th hypothesis, the k-th place at its level that no hypothesis uses."""
    places = tf.concat([beam.places, pool.places], axis=1)
    used = tf.gather(places, beam.level, axis=2, batch_dims=1)  # [batch, user, hypothesis]
    free = ~tf.reduce_any(used[..., None] == tf.range(_PLACES), axis=1)
    free_so_far = tf.cumsum(tf.cast(free, tf.int32), axis=-1)
    return tf.reduce_sum(tf.cast(free_so_far <= tf.range(BEAM)[:, None], tf.int32), axis=-1)


def _best_moves(
    choices: Choices, log_probs: tf.Tensor, pop_scores: tf.Tensor, push_scores: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The best calls and returns: their scores, the hypotheses that make them, and the actions.

    `push_scores` is `[batch, hypothesis, program]`, before the choice of program.
    """

    def best(scores: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        values, indices = tf.math.top_k(tf.reshape(scores, [scores.shape[0], -1]), BEAM)
        return values, indices // scores.shape[2], indices % scores.shape[2]

    push_scores += choices.of_programs(log_probs)
    score, chosen, move = best(tf.concat([pop_scores[..., None], push_scores], axis=-1))
    columns = [tf.where(move == 0, POP, PUSH), tf.maximum(move - 1, 0)]
    for slot in range(choices.num_program_slots):
        starts, sizes = (tensor[..., slot] for tensor in choices.slots(*columns[:2]))
        # An action without this slot goes on unchanged, as its column 0.
        gains = tf.where(sizes[..., None] > 0, _take(log_probs, chosen), 0.0)
        gains = tf.where(choices.within(starts, tf.maximum(sizes, 1)), gains, LOG_ZERO)
        score, kept, column = best(score[..., None] + gains)
        chosen, columns, starts = _take((chosen, columns, starts), kept)
        columns.append(column - starts)
    unused = [tf.zeros_like(chosen)] * (choices.num_slots - choices.num_program_slots)
    return score, chosen, tf.stack(columns + unused, axis=-1)


def _hash(key: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
    # A collision only merges two hypotheses that might have stayed apart.
    for column in tf.unstack(actions, axis=-1):
        key = key * 1_000_003 + column
    return key


def _take(nest: Any, indices: tf.Tensor) -> Any:
    return tf.nest.map_structure(lambda tensor: tf.gather(tensor, indices, batch_dims=1), nest)


def _where(condition: tf.Tensor, ones: Hypotheses, others: Hypotheses) -> Hypotheses:
    def choose(one: tf.Tensor, other: tf.Tensor) -> tf.Tensor:
        return tf.where(tf.reshape(condition, [-1] + [1] * (one.shape.rank - 1)), one, other)

    return tf.nest.map_structure(choose, ones, others)


def _trace_back(record: tf.Tensor, last: tf.Tensor) -> tf.Tensor:
    """Follows links from `last`, `[batch, link]`, through `[step, batch, hypothesis, link]`."""
    max_steps, batch = record.shape[:2]

    def body(loop: tuple[tf.Tensor, tf.Tensor, tf.TensorArray]) -> Any:
        step, link, actions = loop
        source = tf.maximum(link[:, 0], 0)  # the first hypothesis links to itself, with a PAD
        address = tf.stack([source // BEAM, tf.range(batch), source % BEAM], axis=1)
        return step + 1, tf.gather_nd(record, address), actions.write(step, link[:, 1:])

    actions = tf.TensorArray(tf.int32, max_steps, element_shape=last[:, 1:].shape)
    *_, actions = repeat(
        lambda loop: (loop[0] < max_steps) & tf.reduce_any(loop[1][:, 0] >= 0),
        body,
        (0, last, actions),
        max_steps,
    )
    return tf.transpose(actions.stack(), [1, 0, 2])
