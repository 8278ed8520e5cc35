"""The Keras layers of the interpreter."""

from npl_tf.layers.controller import Controller
from npl_tf.layers.encoder import ObservationEncoder
from npl_tf.layers.grid_encoder import GridEncoder
from npl_tf.layers.stack_cell import Stack, StackCell

__all__ = ["Controller", "GridEncoder", "ObservationEncoder", "Stack", "StackCell"]
