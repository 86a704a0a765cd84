"""The public functions: each checks its input once and then calls the layers below."""
