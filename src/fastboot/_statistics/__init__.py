"""Statistics as expressions: columns, reductions of them under counts, and a finish."""
