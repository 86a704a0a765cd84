"""Under `by`, a group without events gets its limit, whatever the other columns hold."""

import numpy as np
import pandas as pd
import pytest
from support import OneAtATime

import fastboot as fb


def test_a_group_without_events_beside_a_sample_of_many_tied_columns(rng):
    group = np.arange(10).repeat(20)
    sales = pd.DataFrame({"g": group, "y": 5.0 * rng.integers(3, size=200) * (group > 0)})
    items = pd.DataFrame(rng.integers(5, size=(200, 7)), columns=list("abcdefh")).assign(g=group)

    def margin(sales, items):
        return sales["y"].mean() - sum(items[name].mean() for name in "abcdefh") / 1000

    options = {"by": "g", "n_resamples": 999, "rng": 0}
    sales_first = fb.bootstrap((sales, items), margin, **options)
    sales_last = fb.bootstrap((items, sales), lambda a, b: margin(b, a), **options)
    # Clopper and Pearson's upper limit for no sales in 20 rows, if a sale is worth 5 or 10.
    proportion = 1 - 0.025 ** (1 / 20)
    reach = [r.confidence_interval.high[0] - r.statistic[0] for r in (sales_first, sales_last)]
    assert 0.99 * 5 * proportion < reach[0] < 1.01 * 10 * proportion
    assert reach[0] == pytest.approx(reach[1], rel=1e-3)


def test_an_outcome_is_found_behind_many_other_columns():
    others = np.random.default_rng(0).integers(3, size=(410, 30))
    frame = pd.DataFrame(others).add_prefix("c").assign(arm=np.arange(410) < 10)
    frame["y"] = 1.0 * (np.arange(410) >= 380)

    def difference(d):
        y, arm = d.y.to_numpy(), d.arm.to_numpy()
        return y[arm].mean() - y[~arm].mean() + 1e-9 * d.iloc[:, :30].to_numpy().mean()

    result = fb.bootstrap(frame, OneAtATime(difference), n_resamples=999, rng=0)
    assert result.confidence_interval.high == pytest.approx(1 - 0.025**0.1 - 30 / 400, abs=0.03)
