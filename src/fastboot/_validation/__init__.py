"""Prediction error: models that are refitted on resamples, and the losses of their predictions."""
