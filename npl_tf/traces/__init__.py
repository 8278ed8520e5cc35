"""Demonstrations as Python objects, files and arrays. Never imports TensorFlow."""
