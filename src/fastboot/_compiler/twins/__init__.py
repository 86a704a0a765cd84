"""Twins: the functions that stand in for a library's while a user's function is traced.

A twin takes symbols, and records what the real function would compute from them. Its parameters
have the library's own names and positions, and are keyword-only past the first one that it leaves
out. It refuses the values that it does not support, and says why. Where the real function would
raise or act differently on some resamples, it notes a hazard.

- `operands` converts arguments for all the others, and `scipy_results` has the result types.
- `basic`, `reductions`, `correlations`, `arrays`, `counting`, `searching`, `orders`, `designs` and
  `fits` have mostly NumPy's functions.
- `of_python` and `of_polars` have those of Python and polars.
- `of_pandas`, `pandas_groups`, `pandas_joins`, `table_methods` and `labelled_methods` have pandas'.
- `of_scipy`, `rank_tests`, `contingency`, `distributions` and `of_optimize` have SciPy's.
- `distances` has the functions of pairs of rows, and `each_row` those that run on single rows.
- `of_sklearn`, `confusion`, `curves` and `scores` have scikit-learn's metrics, and `pca` its
  principal components.
- `models` has the regressions, and `fitted_scores` the rank statistics of their predictions.
- `of_survival` and `of_lifelines` have the statistics of censored times.
"""
