"""Twins: the functions that stand in for a library's while a user's function is traced.

A twin takes symbols, and records what the real function would compute from them. Its parameters
have the library's own names and positions, and are keyword-only past the first one that it leaves
out. It refuses the values that it does not support, and says why. Where the real function would
raise or act differently on some resamples, it notes a hazard.

- `operands` converts arguments for all the others.
- `reductions`, `correlations`, `arrays`, `designs`, `orders` and `fits` have mostly NumPy's.
- `of_python`, `of_scipy`, `of_polars`, `of_pandas`, `pandas_groups` and `pandas_joins` have those
  libraries', and `pca` has scikit-learn's principal components.
- `distances` has the functions of pairs of rows, and `each_row` those that run on single rows.
- `of_sklearn`, `confusion`, `curves` and `scores` have scikit-learn's metrics.
- `models` has the regressions, and `fitted_scores` the rank statistics of their predictions.
- `of_optimize` and `distributions` have SciPy's optimisers and distributions.
- `of_survival` and `of_lifelines` have the statistics of censored times.
"""
