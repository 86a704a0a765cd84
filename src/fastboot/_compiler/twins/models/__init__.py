"""Twins of the regression models of statsmodels, scikit-learn and lifelines.

A `ModelMatrix` holds a model's predictors, and makes its predictions. `maximum_likelihood` and
`least_squares` give its coefficients. Each library's classes are short twins over those three.
"""
