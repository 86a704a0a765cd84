"""Data that is never held whole, and is reduced block by block."""
