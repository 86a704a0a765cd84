"""What is known about a statistic: what it declares, what its expression shows, and then trials."""
