"""Library functions, each written as a few lines over the compiler's symbols."""
