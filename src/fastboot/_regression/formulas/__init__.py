"""Models written as "y ~ x + C(g)". formulaic parses them, and makes their dummies and products.

It and pandas are optional, so they are imported only inside functions.
"""
