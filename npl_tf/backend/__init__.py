"""Loops, devices and replicas: how the models' code meets TensorFlow."""
