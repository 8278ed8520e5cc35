"""Training under tf.distribute, with the same result as on one device.

Every replica holds the whole batch and its noise, and computes the gradients of its own rows.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf


def count() -> int:
    return tf.distribute.get_strategy().num_replicas_in_sync


def _index() -> tf.Tensor:
    return tf.cast(tf.distribute.get_replica_context().replica_id_in_sync_group, tf.int32)


def own_rows(num_rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """This replica's rows, as many as any other has, and which of them are not mere filling."""
    rows = tf.range((num_rows + count() - 1) // count()) * count() + _index()
    return tf.minimum(rows, num_rows - 1), rows < num_rows


def gather_batch(batch: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    """Joins the pieces into which `fit` has cut a batch of padded examples, but for their ids."""
    context, whole = tf.distribute.get_replica_context(), {}
    for key in ("observations", "actions", "program", "annotated"):
        piece = batch[key]
        if piece.shape.rank == 3:
            length = tf.shape(piece)[1:2]
            extra = tf.reduce_max(context.all_gather(length, 0)) - length[0]
            piece = tf.pad(piece, [[0, 0], [0, extra], [0, 0]])
        joined = context.all_gather(tf.cast(piece, tf.int32) if key == "annotated" else piece, 0)
        whole[key] = tf.ensure_shape(tf.cast(joined, piece.dtype), [None, *piece.shape[1:]])
    return whole


def total(loss: tf.Tensor, gradients: Sequence[tf.Tensor]) -> tuple[tf.Tensor, list[tf.Tensor]]:
    """The sums over all replicas. Only the first replica gets the gradients, and others zeros.

    A Keras optimizer clips each replica's gradients before it adds them up.
    """
    if count() == 1:
        return loss, list(gradients)
    loss, *sums = tf.distribute.get_replica_context().all_reduce("SUM", [loss, *gradients])
    return loss, [gradient * tf.cast(_index() == 0, gradient.dtype) for gradient in sums]


def spans_workers(strategy: tf.distribute.Strategy) -> bool:
    resolver = strategy.cluster_resolver
    jobs = resolver.cluster_spec().as_dict() if resolver else {}
    return len(jobs.get("chief", ())) + len(jobs.get("worker", ())) > 1


def is_chief(strategy: tf.distribute.Strategy) -> bool:
    """Whether this is the process that writes files."""
    if not spans_workers(strategy):
        return True
    resolver = strategy.cluster_resolver
    first = "chief" if "chief" in resolver.cluster_spec().jobs else "worker"
    return (resolver.task_type, resolver.task_id) == (first, 0)


def from_chief(strategy: tf.distribute.Strategy, data: bytes) -> bytes:
    """The chief's bytes, on every worker. All must call this."""
    if not spans_workers(strategy):
        return data

    @tf.function(autograph=False)
    def share(codes: tf.Tensor) -> tf.Tensor:
        own = strategy.run(lambda: codes[: tf.size(codes) * tf.cast(_index() == 0, tf.int32)])
        return strategy.gather(own, axis=0)

    # One code more, so that there is always something to gather.
    codes = share(tf.constant(np.frombuffer(data + b".", np.uint8), tf.int32))
    return codes.numpy()[:-1].astype(np.uint8).tobytes()


def to_all(strategy: tf.distribute.Strategy, dataset: tf.data.Dataset) -> Any:
    """Gives every batch, whole, to each replica. Each worker must draw the same batches."""
    if strategy.num_replicas_in_sync == 1:
        return dataset
    copies = len(strategy.extended.worker_devices)
    repeated = dataset.flat_map(lambda batch: tf.data.Dataset.from_tensors(batch).repeat(copies))
    cardinality = tf.data.experimental.assert_cardinality(len(dataset) * copies)
    return strategy.distribute_datasets_from_function(lambda _: repeated.apply(cardinality))
