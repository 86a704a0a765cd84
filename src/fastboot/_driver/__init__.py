"""Runs every procedure: splits a problem into stacks, resamples them, and joins the results."""
