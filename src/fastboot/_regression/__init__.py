"""Regression models: their predictors, fits and refits, and the questions asked of a fit.

A `Model` says what to fit, a `Fitter` fits it, and `Coefficients` offers that to the bootstrap.

Throughout, n is the number of rows and p the number of coefficients. A design matrix is stored
transposed, with shape (p, n), so that each of its columns is contiguous: `matrix[j]` is column j.
"""
