"""The t statistics of permuted residuals, for many responses in one pass over their fits."""

from fastboot._kernel.simd cimport FB_MOST_PERMUTED, simd

MOST_REPLICATES = FB_MOST_PERMUTED


def fill_t_statistics(
    const double[:, :, ::1] fits, const double[::1] squares, const double[::1] departures,
    const double[::1] loadings, const double[:, ::1] of_direction, double residual_df,
    double[:, ::1] out,
):
    """Write one estimate's t in each response and replicate, with its null value imposed.

    `fits`, of shape (responses, p, replicates), are the permuted basis times the residuals, whose
    sums of squares are `squares`. `of_direction` is the same for the estimate's direction, and
    `departures` say how much of that to add to each response's residuals.
    """
    cdef Py_ssize_t p = fits.shape[1], n_replicates = fits.shape[2], response
    if n_replicates > FB_MOST_PERMUTED:
        raise ValueError("There are too many replicates for one call.")
    with nogil:
        for response in range(fits.shape[0]):
            simd.t_of_fits(
                &fits[response, 0, 0], &of_direction[0, 0], &loadings[0], p, n_replicates,
                departures[response], squares[response], residual_df, &out[response, 0],
            )
