"""The all-pairs n-body problem: its bodies, its float64 reference, and how a device's answer is judged."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

SOFTENING_SQUARED = 0.01
TIME_STEP = 1e-3
FLOPS_PER_INTERACTION = 20  # The convention of the CUDA sample, and of the figures published with it.
TOLERANCE = 1e-4  # FP32 lands near 1e-6.

_SAMPLE = 48


class Simulation(ABC):
    count: int
    fills_device: bool = False
    """There is work for every multiprocessor, so the rate says something about the device."""

    @abstractmethod
    def advance(self, steps: int) -> float:
        """Move the bodies, and return the seconds that it took."""

    @abstractmethod
    def rewind(self) -> None:
        """Put the bodies back where they began, at rest."""

    @abstractmethod
    def state(self) -> tuple[Floats, Floats]:
        """The bodies as rows of x, y, z and mass, and the accelerations that the device finds for them."""

    @property
    def interactions(self) -> int:
        """In one step."""
        return self.count**2


def scatter(count: int) -> Floats:
    """Bodies of unequal mass, about 1 in all, at fresh random places in a cube."""
    bodies = np.random.default_rng().random((count, 4), dtype=np.float32)
    bodies[:, :3] = bodies[:, :3] * 2 - 1
    bodies[:, 3] = (bodies[:, 3] + 0.5) / count
    return bodies


def accelerations(bodies: NDArray[Any], places: NDArray[Any]) -> NDArray[Any]:
    """The pull of all bodies on each place, in the precision of the arguments."""
    offsets = [bodies[:, axis] - places[:, axis, None] for axis in range(3)]
    squared = offsets[0] ** 2 + offsets[1] ** 2 + offsets[2] ** 2 + SOFTENING_SQUARED
    weights = bodies[:, 3] / (squared * np.sqrt(squared))
    return np.stack([np.einsum("ij,ij->i", weights, offset) for offset in offsets], axis=1)


def error(simulation: Simulation) -> float:
    """How wrong the device's accelerations are, relative to their usual size. Infinite when any is not a number.

    This rewinds the simulation. Rounding grows as the system evolves, to 3e-4 on a sound device after 10,000 steps of
    the classic kernel, so what the bodies have become need only be finite.

    The float64 reference costs as much as a step, so it is taken for one body from each stretch of the array.
    The others answer to Newton's third law: all forces together must cancel.
    """
    evolved = simulation.state()
    simulation.rewind()
    bodies, found = (np.asfortranarray(array, dtype=np.float64) for array in simulation.state())
    if not all(np.isfinite(array).all() for array in (*evolved, bodies, found)):
        return float("inf")
    edges = np.linspace(0, len(bodies), min(_SAMPLE, len(bodies)) + 1).astype(int)
    sample = np.random.default_rng().integers(edges[:-1], edges[1:])
    expected = np.concatenate([accelerations(bodies, bodies[[index]]) for index in sample])
    usual = np.linalg.norm(expected, axis=1).mean()
    worst = np.linalg.norm(found[sample] - expected, axis=1).max()
    # Rounding errors cancel like a random walk, so this scale keeps one wrong body visible among many.
    net = np.linalg.norm((bodies[:, 3:] * found).sum(axis=0)) / np.linalg.norm(bodies[:, 3])
    return float(max(worst, net) / usual)


def faults(relative_error: float) -> list[str]:
    if relative_error <= TOLERANCE:
        return []
    return [
        f"wrong answer: n-body accelerations are off by {relative_error:.2g} of their size "
        f"against the float64 reference, where {TOLERANCE:g} is allowed"
    ]
