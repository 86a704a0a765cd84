"""The bootstrap of data that is never held whole: Dask collections, and large memory maps.

- A *partition* is a run of one sample's rows that is read in one go. It consists of a *piece* of
  each of the sample's variables.
- A *block* is a run of a partition's rows that is small enough to compute on.
- A *pass* reads the partitions once, and adds up what is computed from each.
- The *pilot* is a small sample of rows from all over the data, which is held in memory.
"""
