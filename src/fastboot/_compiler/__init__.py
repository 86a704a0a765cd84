"""Turns a user's function into an expression, by running a sealed copy of it on symbols.

A *symbol* stands in for a value that depends on the resample, and records what is done to it.
Running the copy on symbols is called *tracing*. The copy can reach nothing but constants and the
symbolic twins of an allow-list, so whatever it does is either understood exactly or *refused*,
which stops the attempt. The *real* function or value is the one that an ordinary call would see.

From the bottom up:

- `reasons` words why a function is refused, and `rounding` bounds the rounding error of a value.
- `symbolic`, `constants` and `tracing` have the base class of symbols and the state of an attempt.
- `numbers`, `bare_arrays`, `varying_arrays`, `fixed_arrays` and `labelled` have the symbols for
  statistics, and `array_functions` applies NumPy's functions to arrays of them.
- `pair_labels`, `pair_positions`, `pair_totals` and `pairs` have the symbols for pairs of rows.
- `drawn`, `rows`, `tables`, `shuffled_frame`, `row_lists` and `outside` have those for the data,
  and `grouping` divides the rows into groups.
- `derived`, `cuts`, `polynomials` and `pooled` have the symbols for rows mixed with statistics.
- `fitted_rows` and `extended_frames` have those for a fit's predictions.
- `parametrised` and `optimised` minimise a traced function in each resample.
- `twins` has what stands in for the libraries' functions, and `allowed` lists those.
- `bytecode`, `comprehensions` and `namespace` make the sealed copy, and `compile` runs it.
- `stateless` and `row_functions` seal a function of one row, which runs on real values.
"""
