"""The paper's experiments and ours. TensorFlow is imported only by the processes that train."""
