"""Results show and re-summarise; they never resample."""
