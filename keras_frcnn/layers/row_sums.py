"""Weighted sums of a table's rows: as gathers for every runtime, or as a faster sparse product."""

import contextlib
import contextvars
import uuid
from collections.abc import Iterator, Sequence

import tensorflow as tf

Terms = Sequence[tf.Tensor]
_stays_in_tensorflow = contextvars.ContextVar("stays_in_tensorflow", default=False)


@contextlib.contextmanager
def tensorflow_only() -> Iterator[None]:
    """Promises that what is traced inside will be neither converted nor compiled by XLA.

    A model's regions and rows then follow the photo, as in `detect`, and `RoIAlign`'s gradient is faster.

    >>> from keras_frcnn.layers import RoIAlign
    >>> pool = tf.function(RoIAlign(output_size=7, stride=16))
    >>> with tensorflow_only():
    ...     pool(tf.ones([1, 38, 50, 8]), tf.constant([[[9.0, 9, 99, 99]]])).shape
    TensorShape([1, 1, 7, 7, 8])
    """
    token = _stays_in_tensorflow.set(True)
    try:
        yield
    finally:
        _stays_in_tensorflow.reset(token)


def stays_in_tensorflow() -> bool:
    """Whether the present ops will only ever run in TensorFlow's own runtime."""
    return tf.executing_eagerly() or _stays_in_tensorflow.get()


def row_sums(table: tf.Tensor, rows: Terms, weights: Terms) -> tf.Tensor:
    """[N, C]: the sum of `table[row] * weight` over pairs of rows and weights, which have N elements each."""
    if not stays_in_tensorflow():
        return _left_to_the_runtime(table, rows, weights)
    return (_gathers if tf.config.get_visible_devices("GPU") else _sparse_product)(table, rows, weights)


def _left_to_the_runtime(table: tf.Tensor, rows: Terms, weights: Terms) -> tf.Tensor:
    """A call of the gathers, for which TensorFlow's graph optimizer puts the sparse product on a CPU.

    Converters and XLA do not make that swap. A branch on the device would stop tf2onnx.
    """
    same_job = {"api_implements": f"row_sums_{uuid.uuid4().hex}"}
    gathers, sparse = (
        tf.function(form, autograph=False, experimental_attributes=same_job | more)
        for form, more in ((_gathers, {}), (_sparse_product, {"api_preferred_device": "CPU"}))
    )

    @tf.custom_gradient  # TensorFlow's own would give the two forms different outputs.
    def multiply(table: tf.Tensor) -> tuple:
        def scatter(gradient: tf.Tensor) -> tf.Tensor:
            return tf.add_n(
                tf.math.unsorted_segment_sum(
                    _weighted(gradient, weight), tf.reshape(row, [-1]), tf.shape(table)[0]
                )
                for row, weight in zip(rows, weights, strict=True)
            )

        inputs = tf.stop_gradient(table), rows, weights
        sparse.get_concrete_function(*inputs).add_to_graph()
        return gathers(*inputs), scatter

    return multiply(table)


def _weighted(values: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    return values * tf.cast(tf.reshape(weight, [-1, 1]), values.dtype)


def _gathers(table: tf.Tensor, rows: Terms, weights: Terms) -> tf.Tensor:
    terms = [
        _weighted(tf.gather(table, tf.reshape(row, [-1])), weight)
        for row, weight in zip(rows, weights, strict=True)
    ]
    return sum(terms[1:], terms[0])


def _side_by_side(columns: Sequence[tf.Tensor]) -> tf.Tensor:
    """As [N, columns]. Stacking along the last axis takes several times as long as this transpose."""
    return tf.transpose(tf.reshape(tf.stack(columns), [len(columns), tf.size(columns[0])]))


def _sparse_product(table: tf.Tensor, rows: Terms, weights: Terms) -> tf.Tensor:
    """Writes each sum once, where the gathers write each term twice."""
    count, terms = tf.size(rows[0]), len(rows)
    columns, values = (tf.reshape(_side_by_side(each), [-1]) for each in (rows, weights))
    places = tf.cast(_side_by_side([tf.range(count * terms) // terms, columns]), tf.int64)
    spare = 1 - tf.minimum(count, 1)  # TensorFlow divides by the number of rows, and crashes on none.
    shape = tf.cast([count + spare, tf.shape(table)[0]], tf.int64)

    def times(dense: tf.Tensor, transposed: bool) -> tf.Tensor:
        # Made anew for the gradient, since a sparse matrix cannot pass out of a `tf.function`.
        matrix = tf.raw_ops.SparseTensorToCSRSparseMatrix(indices=places, values=values, dense_shape=shape)
        dense = tf.cast(dense, tf.float32)
        return tf.cast(tf.raw_ops.SparseMatrixMatMul(a=matrix, b=dense, transpose_a=transposed), table.dtype)

    @tf.custom_gradient  # TensorFlow's own also derives the matrix's, and fails unless its shape is static.
    def multiply(table: tf.Tensor) -> tuple:
        def scatter(gradient: tf.Tensor) -> tf.Tensor:
            return tf.reshape(times(tf.pad(gradient, [[0, spare], [0, 0]]), True), tf.shape(table))

        return times(table, False)[:count], scatter

    return multiply(table)
