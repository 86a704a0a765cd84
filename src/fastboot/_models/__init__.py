"""Regression models: their predictors, fits, refits and losses."""
