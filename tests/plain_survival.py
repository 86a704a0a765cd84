"""The statistics of censored times, written plainly from their definitions, under row weights."""

import numpy as np


def weights_or_ones(weights, time):
    return np.ones(len(time)) if weights is None else np.asarray(weights, dtype=float)


def curve(time, event, weights=None):
    """The times of the events, and the survival just after each."""
    w = weights_or_ones(weights, time)
    steps = np.unique(time[(event == 1) & (w > 0)])
    hazards = [w[(time == t) & (event == 1)].sum() / w[time >= t].sum() for t in steps]
    return steps, np.cumprod(1 - np.array(hazards))


def survival(time, event, weights=None, *, at):
    steps, heights = curve(time, event, weights)
    return np.r_[1, heights][np.searchsorted(steps, at, side="right")]


def restricted_mean(time, event, weights=None, *, limit):
    steps, heights = curve(time, event, weights)
    return np.diff(np.minimum(np.r_[0, steps, limit], limit)) @ np.r_[1, heights]


def median_survival(time, event, weights=None):
    steps, heights = curve(time, event, weights)
    at_most_half, below_half = steps[heights < 0.5 + 1e-12], steps[heights < 0.5 - 1e-12]
    if len(below_half):
        return (at_most_half[0] + below_half[0]) / 2
    return at_most_half[0] if len(at_most_half) else np.inf


def concordance(time, event, risk, weights=None):
    w = weights_or_ones(weights, time)
    is_outlived = (time[:, None] < time) | ((time[:, None] == time) & (event == 0))
    pairs = np.outer(w * event, w) * is_outlived
    wins = (risk[:, None] > risk) + (risk[:, None] == risk) / 2
    return (pairs * wins).sum() / pairs.sum() if pairs.any() else np.nan


def logrank(time, event, group, weights=None):
    w = weights_or_ones(weights, time)
    members = (group == np.unique(group)[:, None]) * w
    excess, covariance = np.zeros(len(members)), np.zeros((len(members), len(members)))
    for t in np.unique(time[(event == 1) & (w > 0)]):
        at_risk, events = members @ (time >= t), members @ ((time == t) & (event == 1))
        n, d = at_risk.sum(), events.sum()
        shares, for_ties = at_risk / n, (n - d) / (n - 1) if d > 1 else n > d
        excess += events - d * shares
        covariance += d * for_ties * (np.diag(shares) - np.outer(shares, shares))
    if not covariance.max() > 1e-12:
        return np.nan
    return excess @ np.linalg.pinv(covariance, 1e-10, hermitian=True) @ excess


def trial(n, seed=0, decimals=0):
    """Times with ties, events, risk scores with ties, and three groups."""
    rng = np.random.default_rng(seed)
    risk, group = rng.normal(size=n).round(1), rng.integers(3, size=n)
    lives, follow_up = rng.exponential(10 * np.exp(-risk / 2)), rng.uniform(0, 30, n)
    return np.minimum(lives, follow_up).round(decimals), 1 * (lives < follow_up), risk, group
