"""The losses: a step function and tensors in, a loss per example out. No Keras here."""
