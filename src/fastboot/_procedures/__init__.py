"""The public functions: each checks its input once and composes the floors below."""
