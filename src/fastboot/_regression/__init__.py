"""Regression models: their predictors, fits and refits, and the questions asked of a fit."""
