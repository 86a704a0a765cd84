"""How a user's callable is called, and what trial calls reveal about it."""
