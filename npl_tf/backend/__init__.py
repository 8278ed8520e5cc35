"""Loops, devices and replicas: how the models' code meets TensorFlow."""

import keras

if keras.backend.backend() != "tensorflow":
    raise ImportError(f"npl_tf needs KERAS_BACKEND=tensorflow, not {keras.backend.backend()}")
