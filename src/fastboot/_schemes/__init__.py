"""Schemes say which rows are drawn, and do not loop over replicates."""
