"""Non-linear least squares, for `regression` with a `model`.

At its fit, a curve has a *tangent* model: the linear regression on the curve's derivatives. That
has the same estimates, residuals and leverages, so it gives the classical standard errors, the
checks of leverage and the Wald test. Only the replicates come from refits of the curve itself.

- `reading` reads the predictors, and `fit` fits the curve to the data.
- `refits` fits it to each resample, once, and `estimates` turns those fits into any outputs.
- `fitted` holds all that a later question needs.
"""
