"""Random curves, with data and a start for each. Their parameters have wildly different scales."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


def hill(x, top, ec50, slope):
    return top / (1 + (x / ec50) ** slope)


def logistic(x, bottom, top, middle, width):
    return bottom + (top - bottom) / (1 + np.exp((middle - x) / width))


def saturation(x, top, half):
    return top * x / (half + x)


def decay(x, height, rate, floor):
    return height * np.exp(-rate * x) + floor


def peak(x, height, centre, width):
    return height * np.exp(-((x - centre) ** 2) / (2 * width**2))


def power(x, factor, exponent):
    return factor * x**exponent


def two_decays(x, first, fast, second, slow):
    return first * np.exp(-fast * x) + second * np.exp(-slow * x)


def wave(x, amplitude, frequency, phase):
    return amplitude * np.sin(frequency * x + phase)


def quadratic(x, a, b, c):
    return a + b * x + c * x**2


# For x from 0 to 10: each one's parameters, from the units u of x and v of y.
CURVES = {
    hill: lambda u, v: (v, 3 * u, 2),
    logistic: lambda u, v: (0.2 * v, 1.2 * v, 5 * u, u),
    saturation: lambda u, v: (v, 2 * u),
    decay: lambda u, v: (v, 0.5 / u, 0.3 * v),
    peak: lambda u, v: (v, 5 * u, 1.5 * u),
    power: lambda u, v: (0.3 * v / u**0.5, 0.5),
    two_decays: lambda u, v: (2 * v, 2 / u, v, 0.15 / u),
    wave: lambda u, v: (v, 0.8 / u, 0.5),
    quadratic: lambda u, v: (v, -0.3 * v / u, 0.04 * v / u**2),
}


class Case(NamedTuple):
    curve: Callable
    x: np.ndarray
    y: np.ndarray
    sigma: np.ndarray
    start: np.ndarray
    noise: float


def random_case(seed, start_error=0.2, decades=4):
    rng = np.random.default_rng(seed)
    curve = list(CURVES)[seed % len(CURVES)]
    u, v = 10 ** rng.uniform(-decades, decades, 2)
    n, noise = rng.choice([36, 60, 150]), v * rng.choice([0.005, 0.03, 0.08])
    x = u * (
        rng.uniform(0.1, 10, n) if rng.random() < 0.5 else np.resize(np.linspace(0.1, 10, 12), n)
    )
    truth, sigma = np.array(CURVES[curve](u, v)), rng.uniform(0.5, 1.5, n)
    y = curve(x, *truth) + noise * sigma * rng.normal(size=n)
    return Case(curve, x, y, sigma, truth * np.exp(rng.normal(0, start_error, len(truth))), noise)
