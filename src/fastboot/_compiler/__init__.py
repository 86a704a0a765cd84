"""Turns a user's function into an expression, by running a sealed copy of it on symbols.

The copy can reach nothing but symbolic twins from an allow-list, so whatever it does is either
understood exactly or stops the attempt.
"""
