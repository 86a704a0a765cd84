from fastboot._typing import Floats, Indices

def quadratic_forms(
    first: Floats, matrix: Floats, second: Floats, is_lower_triangular: bool
) -> Floats: ...
def permuted_matrix_products(
    permuted: Floats, fixed: Floats, orders: Indices, is_lower_triangular: bool
) -> Floats: ...
