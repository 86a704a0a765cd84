"""The results that users see: their tables, plots, further questions and stored forms."""
