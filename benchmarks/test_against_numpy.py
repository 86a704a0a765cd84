"""Jobs of many kinds, against a few lines of NumPy as an expert would write them.

Each job returns (baseline seconds, fastboot's seconds): CPU time on one thread, for 9,999 resamples
unless it says otherwise. A slow side is timed at two smaller counts, and extrapolated. The
baselines give percentile intervals or plain p-values, with no jackknife and no checks of the data,
so some targets are below 1. Each side's standard error is shown, to expose a wrong baseline.
"""

import time
import warnings

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from threadpoolctl import threadpool_limits

import fastboot as fb

ONE = {"rng": 1, "workers": 1}
ENOUGH = 0.3  # seconds spent on resamples, beyond which a line can be trusted
R = np.random.default_rng(11)
FOUND = {}


def seconds(call, resamples, first):
    """The time of `call(resamples)`, and the last value. `first=None` never extrapolates."""

    def once(count):
        start = time.process_time()
        value = call(count)
        return time.process_time() - start, value

    count = low = first or resamples
    base, value = once(count)
    if first or base < 0.5:  # the first call pays for imports and fresh pages
        base = min(base, once(count)[0])
    spent = base
    while count < resamples and spent - base < max(ENOUGH, base / 2):
        slope = (
            max((spent - base) / (count - low), spent / count / 16)
            if count > low
            else base / count / 2
        )
        count = min(resamples, max(3 * count, int(2 * max(ENOUGH, base / 2) / slope)))
        spent, value = once(count)
    if count == resamples:
        return (min(spent, once(count)[0]) if spent < 0.1 else spent), value
    return spent + (spent - base) / (count - low) * (resamples - count), value


def race(baseline, product, resamples=9999, first=32, baseline_first=128):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        theirs, FOUND["baseline"] = seconds(baseline, resamples, first and baseline_first)
        ours, FOUND["product"] = seconds(product, resamples, first)
    return theirs, ours


def summary(replicates):
    """Makes the interval, and returns the last entry's standard error. Replicates come first."""
    np.percentile(replicates, [2.5, 97.5], axis=0)
    return np.ravel(np.std(replicates, axis=0))[-1]


def error(result):
    assert result.confidence_interval  # which makes it
    return np.ravel(result.standard_error)[-1]


def boot(data, statistic, **options):
    return lambda b: error(fb.bootstrap(data, statistic, n_resamples=b, **ONE, **options))


def permute(data, statistic, **options):
    """Returns the spread of the null distribution."""
    return lambda b: fb.permutation_test(
        data, statistic, n_resamples=b, **ONE, **options
    ).null_distribution.std()


def G(seed=0):
    return np.random.default_rng(seed)


def labels(n, k, seed=3):
    """k groups of unequal sizes, of at least six rows."""
    shares = G(seed).lognormal(size=k)
    drawn = G(seed + 1).choice(k, n - 6 * k, p=shares / shares.sum())
    return G(seed + 2).permutation(np.r_[np.repeat(np.arange(k), 6), drawn])


def conversions(n, seed=0):
    return 1.0 * (G(seed).random(n) < 0.03)


def linear(n, p):
    X = G().normal(size=(n, p))
    return X, X @ G(1).normal(size=p) / np.sqrt(p) + G(2).normal(size=n)


def grouped(n, k):
    return pd.DataFrame(
        {"g": labels(n, k), "x": G().lognormal(size=n), "v": G(1).lognormal(size=n) + 1}
    )


def survey(n):
    psu = G(3).integers(100, size=n)
    columns = {"x": G().lognormal(size=n), "w": G(1).uniform(10, 90, n), "psu": psu, "h": psu // 2}
    return pd.DataFrame(columns), fb.Survey("w", strata="h", clusters="psu")


def batches(total, height):
    height = max(1, int(height))
    return [min(height, total - i) for i in range(0, total, height)]


def counts(n, b):
    if n < 2000:
        drawn = R.integers(n, size=(b, n)) + n * np.arange(b)[:, None]
        return 1.0 * np.bincount(drawn.ravel(), minlength=b * n).reshape(b, n)
    out = np.empty((b, n))
    for line in out:
        line[:] = np.bincount(R.integers(n, size=n), minlength=n)
    return out


def under_counts(n, b, finish, height=128):
    return summary(np.concatenate([finish(counts(n, h)) for h in batches(b, height)]))


def signs(b, n):
    drawn = R.integers(256, size=(b, (n + 7) // 8), dtype=np.uint8)
    return 2.0 * np.unpackbits(drawn, axis=1, count=n) - 1


def split(g, values):
    order = np.argsort(g, kind="stable")
    return np.split(values[order], np.flatnonzero(np.diff(g[order])) + 1)


# Groups


def by_2000_groups_own_ratio():
    """999 resamples."""
    frame = grouped(80_000, 2000)

    def baseline(b):
        found = []
        for x, v in zip(
            *(split(frame["g"].to_numpy(), frame[c].to_numpy()) for c in "xv"), strict=True
        ):
            rows = R.integers(len(x), size=(b, len(x)))
            found.append(x.take(rows).sum(1) / v.take(rows).sum(1))
        return summary(np.array(found).T)

    return race(baseline, boot(frame, lambda d: d["x"].sum() / d["v"].sum(), by="g"), 999, None)


def by_500_groups_conversion():
    """999 resamples. Many groups have no events, and get Clopper and Pearson's limit."""
    frame = pd.DataFrame({"g": labels(20_000, 500), "c": conversions(20_000)})
    frame.loc[(frame["g"] == 499).idxmax(), "c"] = 1  # so that the group that is shown varies

    def baseline(b):
        sizes, events = np.bincount(frame["g"]), np.bincount(frame["g"], frame["c"])
        stats.beta.ppf(0.975, 1, sizes[events == 0])
        return summary(R.binomial(sizes, events / sizes, (b, len(sizes))) / sizes)

    return race(baseline, boot(frame, lambda d: d["c"].mean(), by="g"), 999, None)


def groupby_median_50_groups():
    frame = grouped(50_000, 50)

    def baseline(b):
        """Multinomial sizes for the groups, and then each median as an order statistic."""
        parts, found = split(frame["g"].to_numpy(), frame["x"].to_numpy()), []
        sizes = R.multinomial(len(frame), [len(x) / len(frame) for x in parts], b)
        for x, m in zip(map(np.sort, parts), sizes.T, strict=True):
            k = (m + 1) // 2
            u = R.beta(k, m + 1 - k)
            w = np.where(m % 2, u, u + (1 - u) * R.beta(1, m - k))
            found.append((x[(u * len(x)).astype(int)] + x[(w * len(x)).astype(int)]) / 2)
        return summary(np.array(found).T)

    return race(baseline, boot(frame, lambda d: d.groupby("g")["x"].median()))


# Zeros, ties and rare classes


def permuted_conversions_two_million():
    a, c = conversions(10**6), conversions(10**6, 1)

    def baseline(b):
        events = int(a.sum() + c.sum())
        return (
            (2 * R.hypergeometric(events, 2 * len(a) - events, len(a), b) - events) / len(a)
        ).std()

    return race(baseline, permute((a, c), fb.stat.mean_difference))


def revenue_with_zeros():
    x = conversions(10**6) * np.round(G(5).lognormal(3, 1, 10**6), 2)

    def baseline(b):
        paid = x[x != 0]
        sizes = R.binomial(len(x), len(paid) / len(x), b)
        return summary(
            np.array([paid.take(R.integers(len(paid), size=k)).sum() for k in sizes]) / len(x)
        )

    return race(baseline, boot(x, np.mean))


def auc_of_a_rare_class():
    n = 500_000
    y = (G().random(n) < 0.002).astype(int)
    scores = y + G(1).normal(size=n)

    def baseline(b):
        """Negatives between two neighbouring positives are alike, so each run is one cell."""
        ordered, k, found = y[np.argsort(-scores)], y.sum(), []
        runs = np.bincount(ordered.cumsum()[ordered == 0], minlength=k + 1)
        for h in batches(b, 64):
            drawn = R.multinomial(n, np.r_[np.ones(k), runs] / n, h)
            above, negatives = drawn[:, :k].cumsum(1), drawn[:, k:]
            found.append((above * negatives[:, 1:]).sum(1) / above[:, -1] / negatives.sum(1))
        return summary(np.concatenate(found))

    return race(baseline, boot((y, scores), roc_auc_score, paired=True))


def f1_of_a_million():
    y = (G().random(10**6) < 0.3).astype(int)
    guess = (y + G(1).normal(size=len(y)) > 0.5).astype(int)

    def baseline(b):
        _, false, missed, hits = R.multinomial(len(y), np.bincount(2 * y + guess) / len(y), b).T
        return summary(2 * hits / (2 * hits + false + missed))

    return race(baseline, boot((y, guess), f1_score, paired=True), first=None)


def likert(n):
    x = G().normal(size=n)
    return [np.clip(np.round(each), -2, 2).astype(int) + 2 for each in (x, x + G(1).normal(size=n))]


def kendall_of_likert_scales():
    x, y = likert(20_000)

    def baseline(b):
        n, (i, j) = len(x), np.divmod(np.arange(25), 5)
        agree = 1.0 * np.sign(i[:, None] - i) * np.sign(j[:, None] - j)
        c = 1.0 * R.multinomial(n, np.bincount(5 * x + y, minlength=25) / n, b)
        untied = [n * n - (c.reshape(b, 5, 5).sum(axis) ** 2).sum(1) for axis in (1, 2)]
        return summary(((c @ agree) * c).sum(1) / np.sqrt(untied[0] * untied[1]))

    return race(baseline, boot((x, y), lambda x, y: stats.kendalltau(x, y).statistic, paired=True))


def bayesian_conversion():
    x = conversions(100_000)
    product = boot(x, np.mean, scheme=fb.Bayesian())
    return race(lambda b: summary(R.beta(x.sum(), len(x) - x.sum(), b)), product)


# Tests of ranks and tables


def permuted_kruskal():
    groups = list(G().lognormal(size=(5, 400)))

    def baseline(b):
        ranks, n = stats.rankdata(np.concatenate(groups)), 2000
        sums = [
            R.permuted(np.tile(ranks, (h, 1)), axis=1).reshape(h, 5, -1).sum(2)
            for h in batches(b, 32)
        ]
        return (12 / n / (n + 1) * (np.concatenate(sums) ** 2).sum(1) / 400).std()

    return race(
        baseline, permute(groups, lambda *g: stats.kruskal(*g).statistic, alternative="greater")
    )


def permuted_wilcoxon():
    x, y = G().lognormal(size=(2, 2000))

    def baseline(b):
        ranks = stats.rankdata(np.abs(x - y))
        return np.concatenate([np.abs(signs(h, len(x)) @ ranks) / 2 for h in batches(b, 32)]).std()

    return race(
        baseline,
        permute((x, y), lambda a, b: stats.wilcoxon(a, b).statistic, permutation_type="samples"),
    )


def permuted_chi_squared():
    x, y = likert(5000)

    def baseline(b):
        table = np.bincount(5 * x + y).reshape(5, 5)
        expected = np.outer(table.sum(1), table.sum(0)) / len(x)
        drawn = stats.random_table(table.sum(1), table.sum(0)).rvs(b, random_state=R)
        return ((drawn - expected) ** 2 / expected).sum((1, 2)).std()

    def chi_squared(x, y):
        return stats.chi2_contingency(stats.contingency.crosstab(x, y).count).statistic

    return race(
        baseline, permute((x, y), chi_squared, permutation_type="pairings", alternative="greater")
    )


def fdr_of_5000_columns():
    """250 columns differ. Both sides go on to a million resamples; shown is how many they find."""
    x, y = G().normal(size=(2, 20, 5000))
    x[:, :250] += 1.5

    def baseline(_):
        """In equal groups, Welch's t is monotone in one group's sum of the standardised column."""
        Z = stats.zscore(np.r_[x, y])
        observed, live, done = np.abs(Z[:20].sum(0)), np.arange(5000), 0
        hits, drawn = np.zeros((2, 5000))
        for stop in (9999, 99_999, 999_999):
            z, bars = Z[:, live].copy(), observed[live]
            for h in batches(stop - done, 2**17 // max(40, len(live))):
                chosen = R.permuted(np.tile(1.0 * (np.arange(40) < 20), (h, 1)), axis=1)
                hits[live] += (np.abs(chosen @ z) >= bars).sum(0)
            drawn[live] = done = stop
            adjusted = stats.false_discovery_control((hits + 1) / (drawn + 1))
            live = live[(hits[live] < 200) & (adjusted[live] > 1e-3)]
        return (adjusted < 0.05).sum()

    def product(_):
        return (
            fb.permutation_test((x, y), fb.stat.welch_t, adjust="fdr", **ONE).pvalue < 0.05
        ).sum()

    return race(baseline, product, first=None)


# Functions that are called


def called_model_200_resamples():
    X, y = linear(1000, 5)
    y = (y > 0).astype(int)

    def slopes(X, y):
        return LogisticRegression().fit(X, y).coef_[0]

    def baseline(b):
        return summary([slopes(X[i], y[i]) for i in R.integers(len(y), size=(b, len(y)))])

    return race(baseline, boot((X, y), slopes, paired=True), 200, None)


# Matrices and designs


def correlation_matrix_of_50():
    """999 resamples."""
    x = G().lognormal(size=(1000, 50))

    def baseline(b):
        z, (i, j) = x - x.mean(0), np.triu_indices(50)
        products, diagonal = z[:, i] * z[:, j], np.flatnonzero(i == j)

        def finish(c):
            means = c @ z / len(z)
            covariances = c @ products / len(z) - means[:, i] * means[:, j]
            scales = covariances[:, diagonal] ** -0.5
            return (covariances * scales[:, i] * scales[:, j])[:, :-1]

        return under_counts(len(z), b, finish)

    def product(b):
        result = fb.bootstrap(pd.DataFrame(x), lambda d: d.corr(), n_resamples=b, **ONE)
        error(result)
        return result.standard_error[-2, -1]

    return race(baseline, product, 999, None)


def survey_median():
    frame, design = survey(100_000)

    def baseline(b):
        """Total by unit what lies below a window about the estimate, and scan only the window."""
        order, found = np.argsort(frame["x"].to_numpy()), []
        x, w, psu = (frame[c].to_numpy()[order] for c in ("x", "w", "psu"))
        low, high = int(0.492 * len(x)), int(0.508 * len(x))
        totals = np.c_[np.bincount(psu[:low], w[:low], 100), np.bincount(psu, w)]
        for h in batches(b, 64):
            first = R.integers(2, size=(h, 50))
            c = 2.0 * np.stack([first, 1 - first], 2).reshape(h, 100)
            below, total = (c @ totals).T
            needed = total / 2 - below
            k = ((c[:, psu[low:high]] * w[low:high]).cumsum(1) < needed[:, None]).sum(1)
            found.append(x[low + k])
            for r in np.flatnonzero((needed <= 0) | (k == high - low)):
                found[-1][r] = x[np.searchsorted((c[r, psu] * w).cumsum(), total[r] / 2)]
        return summary(np.concatenate(found))

    return race(baseline, boot(frame, lambda d: d["x"].median(), scheme=design))


def survey_means_of_20_domains():
    frame, design = survey(100_000)
    frame["domain"] = G(5).integers(20, size=len(frame))

    def baseline(b):
        cells, first = 20 * frame["psu"] + frame["domain"], R.integers(2, size=(b, 50))
        top, bottom = (
            np.bincount(cells, w).reshape(100, 20) for w in (frame["w"] * frame["x"], frame["w"])
        )
        c = 2.0 * np.stack([first, 1 - first], 2).reshape(b, 100)
        return summary(c @ top / (c @ bottom))

    return race(
        baseline, boot(frame, lambda d: d["x"].mean(), scheme=design, by="domain"), first=None
    )


def crossed_clusters_mean():
    x, a, c = G().lognormal(size=100_000), labels(100_000, 2000), labels(100_000, 50, 9)

    def baseline(b):
        sums, sizes = (
            1.0 * np.bincount(50 * a + c, w, 100_000).reshape(2000, 50) for w in (x, None)
        )

        def finish(outer):
            inner = counts(50, len(outer))
            return (outer @ sums * inner).sum(1) / (outer @ sizes * inner).sum(1)

        return under_counts(2000, b, finish, 64)

    return race(baseline, boot(x, np.mean, scheme=fb.Cluster([a, c])))


TARGETS = {
    by_2000_groups_own_ratio: 2,
    by_500_groups_conversion: 0.4,
    groupby_median_50_groups: 1,
    permuted_conversions_two_million: 0.04,
    revenue_with_zeros: 10,
    auc_of_a_rare_class: 3,
    f1_of_a_million: 0.025,
    kendall_of_likert_scales: 0.5,
    bayesian_conversion: 0.05,
    permuted_kruskal: 3,
    permuted_wilcoxon: 2,
    permuted_chi_squared: 0.5,
    fdr_of_5000_columns: 2,
    called_model_200_resamples: 0.7,
    correlation_matrix_of_50: 1,
    survey_median: 1,
    survey_means_of_20_domains: 0.3,
    crossed_clusters_mean: 1,
}


def test_against_numpy(report):
    report("| job | NumPy, ms | fastboot, ms | ratio | target | what each found |")
    report("| --- " * 6 + "|")
    for job, target in TARGETS.items():
        with threadpool_limits(1):
            theirs, ours = job()
        figures = " | ".join(f"{x:.3g}" for x in (1e3 * theirs, 1e3 * ours, theirs / ours, target))
        found = f"{FOUND['baseline']:.3g}; {FOUND['product']:.3g}"
        report(f"| {job.__name__.replace('_', ' ')} | {figures} | {found} |")
    report("")
