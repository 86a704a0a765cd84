"""Makes this folder a package, so that pytest can tell its conftest.py from that of the tests."""
