"""Errors whose message tells a user what to do."""


class InputError(ValueError):
    """A file, argument or trace that cannot be used as it is."""


class TrainingError(RuntimeError):
    """Training went wrong and cannot go on."""
