"""Scripts: the learned programs as rules that a person can read. Never imports TensorFlow."""
