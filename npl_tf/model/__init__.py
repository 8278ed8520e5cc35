"""The Keras model, and the batches that it takes."""
