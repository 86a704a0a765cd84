"""How results are pickled: as records of plain values, whose key names belong to the format.

Inner classes and their attributes may be renamed freely. Changing a record's keys, or what they
mean, makes a new format, which needs a migration here and samples in `tests/stored`.
"""
