"""Resampling schemes. Each says which rows are drawn, and none loops over replicates."""
