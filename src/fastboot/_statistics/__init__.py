"""Compiled statistics, as expressions in three layers.

*Columns* are derived from the rows once. *Reductions*, such as sums and order statistics, reduce
them under each resample's counts. The *finish* combines the reductions, in NumPy.
"""
