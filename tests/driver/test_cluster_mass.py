"""The cluster-mass test, against SciPy's labelling of the same replicates and against MNE."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, sparse
from support import normal, quietly

import fastboot as fb

K = {"permutation_type": "samples", "n_resamples": 300, "rng": 0}


def t(x, axis):
    return x.mean(axis) / x.std(axis, ddof=1) * np.sqrt(x.shape[axis])


def smooth(*shape, seed=0):
    noise = ndimage.gaussian_filter1d(normal(*shape, seed=seed), 2, axis=-1)
    return noise + 0.25 * np.sin(np.arange(shape[-1]) / 4)


def masses(values, threshold, signs, graph=None):
    found = []
    for sign in signs:
        is_beyond = sign * values > threshold
        if graph is None:
            numbers, _ = ndimage.label(is_beyond)
        else:
            joined = graph.toarray() * np.outer(is_beyond, is_beyond)
            numbers = 1 + sparse.csgraph.connected_components(joined, directed=False)[1]
        found += [values[numbers == number].sum() for number in np.unique(numbers[is_beyond])]
    return np.array(found)


def check(x, alternative, threshold=1.5, adjacency=None):
    signs = {"two-sided": (1, -1), "greater": (1,), "less": (-1,)}[alternative]
    options = {"alternative": alternative, "threshold": threshold, "adjacency": adjacency}
    result = fb.permutation_test((x,), t, adjust="cluster", **options, **K)
    replicates = fb.permutation_test((x,), t, **K).null_distribution
    largest = [np.abs(masses(r, threshold, signs, adjacency)).max(initial=0) for r in replicates]
    np.testing.assert_allclose(result.null_distribution, largest)
    observed = masses(result.statistic, threshold, signs, adjacency)
    np.testing.assert_allclose(sorted(c.mass for c in result.clusters), np.sort(observed))
    expected = np.ones(x.shape[1:])
    for entries, mass, pvalue in result.clusters:
        assert result.statistic[entries].sum() == pytest.approx(mass)
        n_extra = 0 if result.exact else 1
        count = np.sum(np.array(largest) >= abs(mass) - 1e-9)
        assert pvalue == (count + n_extra) / (len(largest) + n_extra)
        expected[entries] = pvalue
    np.testing.assert_array_equal(result.pvalue, expected)


@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
@pytest.mark.parametrize("shape", [(15, 60), (15, 5, 12), (7, 40)])
def test_along_ordered_axes(shape, alternative):
    check(smooth(*shape), alternative)


@settings(max_examples=15, deadline=None)
@given(st.integers(0, 1000), st.floats(0, 0.3))
def test_on_any_graph(seed, density):
    graph = sparse.csr_array(np.random.default_rng(seed).random((25, 25)) < density)
    check(smooth(12, 25, seed=seed), "two-sided", threshold=0.8, adjacency=graph)


@pytest.mark.parametrize("with_sensors", [False, True])
def test_masses_are_mnes(with_sensors):
    mne = pytest.importorskip("mne")
    x, ring = smooth(9, 50) + 0.2, None
    if with_sensors:
        x = smooth(9, 6, 20).swapaxes(1, 2)
        ring = sparse.coo_array(np.roll(np.eye(6), 1, 0) + np.roll(np.eye(6), -1, 0))
    options = {"threshold": 2, "adjacency": ring}
    with quietly():
        observed, clusters, pvalues, _ = mne.stats.permutation_cluster_1samp_test(
            x, n_permutations=512, out_type="indices", verbose=False, **options
        )
    result = fb.permutation_test((x,), t, permutation_type="samples", adjust="cluster", **options)
    assert len(clusters) > 1
    theirs = sorted(zip([observed[entries].sum() for entries in clusters], pvalues, strict=True))
    ours = sorted((cluster.mass, cluster.pvalue) for cluster in result.clusters)
    np.testing.assert_allclose(np.array(ours)[:, 0], np.array(theirs)[:, 0])
    np.testing.assert_allclose(np.array(ours)[:, 1], np.array(theirs)[:, 1], atol=2 / 256)


def test_the_keys_of_a_dict_are_no_neighbours():
    x, options = smooth(15, 40), {"adjust": "cluster", "threshold": 2} | K
    twice = fb.permutation_test((x,), {"a": t, "b": t}, **options)
    np.testing.assert_array_equal(twice["b"].pvalue, fb.permutation_test((x,), t, **options).pvalue)


def test_a_flat_channel_joins_no_cluster_and_the_result_is_stored():
    x = smooth(15, 40) + 1
    x[:, 20] = 0
    with quietly():
        result = fb.permutation_test((x,), t, adjust="cluster", threshold=2, **K)
    assert np.isnan(result.pvalue[20])
    assert sorted(len(cluster.entries[0]) for cluster in result.clusters) == [19, 20]
    assert "t[0] to t[19]: size 20" in str(pickle.loads(pickle.dumps(result)))


def test_the_plot_marks_the_clusters():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    result = fb.permutation_test((smooth(30, 40),), t, adjust="cluster", threshold=2, **K)
    times = np.arange(40) / 100
    _, marked = result.plot(x=times).lines[:2]
    assert len(marked.get_xdata())
    np.testing.assert_array_equal(marked.get_xdata(), times[result.pvalue <= 0.05])
    pyplot.close("all")


def test_refusals_name_their_cause():
    for options, message in [
        ({"adjust": "cluster"}, "needs a `threshold`"),
        ({"adjust": "cluster", "threshold": -2}, "one positive number"),
        ({"adjust": "cluster", "threshold": 2, "adjacency": sparse.eye(9)}, "must be 10 by 10"),
        ({"threshold": 2}, "only for `adjust='cluster'`"),
        ({"adjust": "cluster", "threshold": 2, "by": np.arange(12) % 2}, "groups of `by`"),
    ]:
        with pytest.raises(ValueError, match=message):
            fb.permutation_test((smooth(12, 10),), t, **options, **K)
    with pytest.raises(ValueError, match="ordered axis"):
        fb.permutation_test(normal(12), t, adjust="cluster", threshold=2, **K)
