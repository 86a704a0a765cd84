"""A statistic bound to data: it gives the estimate, and tasks that compute its replicates."""
