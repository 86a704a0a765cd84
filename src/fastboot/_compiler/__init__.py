"""Turns a user's function into an expression, by running a sealed copy of it on symbols.

A *symbol* stands in for a value that depends on the resample, and records what is done to it.
Running the copy on symbols is called *tracing*. The copy can reach nothing but constants and the
symbolic twins of an allow-list, so whatever it does is either understood exactly or *refused*,
which stops the attempt. The *real* function or value is the one that an ordinary call would see.

From the bottom up:

- `reasons` words why a function is refused.
- `symbolic`, `constants` and `tracing` have the base class of symbols and the state of an attempt.
- `numbers`, `varying_arrays`, `fixed_arrays` and `labelled` have the symbols for statistics.
- `pair_labels`, `pair_positions`, `pair_totals` and `pairs` have those for pairs of rows.
- `rows`, `tables`, `row_lists` and `outside` have those for the data.
- `derived`, `cuts`, `polynomials` and `pooled` have those for rows mixed with statistics.
- `fitted_rows` and `extended_frames` have those for a fit's predictions.
- `parametrised` and `optimised` minimise a traced function in each resample.
- `twins`, `basic_twins` and `allowed` have the library functions that may be used.
- `bytecode`, `comprehensions` and `namespace` make the sealed copy, and `compile` runs it.
- `stateless` and `row_functions` seal a function of one row, which runs on real values.
"""
