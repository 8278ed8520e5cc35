"""Minimises a smooth function by L-BFGS (Nocedal, 1980), with a backtracking line search."""

import collections
from collections.abc import Callable

import numpy as np

_MEMORY, _MOST_HALVINGS = 8, 12


def minimize(
    function: Callable[[np.ndarray], tuple[float, np.ndarray]],
    start: np.ndarray,
    *,
    iterations: int = 60,
    tolerance: float = 1e-3,
) -> np.ndarray:
    """`function` gives its value and gradient. Stops when a step gains under `tolerance` of it."""
    point, (value, gradient) = start, function(start)
    history: collections.deque[tuple] = collections.deque(maxlen=_MEMORY)
    for iteration in range(iterations):
        step, factors = -gradient, []
        for moved, change, curvature in reversed(history):
            factors.append(moved @ step / curvature)
            step -= factors[-1] * change
        if history:
            _, change, curvature = history[-1]
            step *= curvature / (change @ change)
        else:
            step /= max(np.linalg.norm(gradient), 1)
        for (moved, change, curvature), factor in zip(history, reversed(factors), strict=True):
            step += (factor - change @ step / curvature) * moved
        for _ in range(_MOST_HALVINGS):
            new_value, new_gradient = function(point + step)
            if new_value <= value + 1e-4 * (gradient @ step):
                break
            step /= 2
        else:
            break
        if (curvature := (change := new_gradient - gradient) @ step) > 0:
            history.append((step, change, curvature))
        point, gain, value, gradient = point + step, value - new_value, new_value, new_gradient
        if gain < tolerance * max(abs(value), 1) and iteration > 3:
            break
    return point
