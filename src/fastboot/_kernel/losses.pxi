# A refitted model's losses, split between the rows that it saw and those that it did not.

def tally_losses(const double[::1] losses, const uint8_t[::1] counts, double[:, ::1] rows):
    """Add the unseen rows' losses to `rows[0]`, and count them in `rows[1]`.

    Returns their mean, and the mean over all rows less that over the resample.
    """
    if not losses.shape[0] == counts.shape[0] == rows.shape[1]:
        raise ValueError("`loss` must return one value for each row, or one for them all.")
    cdef Py_ssize_t n = losses.shape[0], i, n_seen = 0, n_unseen = 0
    cdef double every = 0, seen = 0, unseen = 0
    cdef double* totals = &rows[0, 0]
    cdef double* times = &rows[1, 0]
    cdef double held[2]
    held[1] = 0
    with nogil:
        for i in range(n):
            held[0] = losses[i]  # picked by an index, since a branch here is a coin toss
            every += held[0]
            seen += counts[i] * held[0]
            unseen += held[counts[i] != 0]
            totals[i] += held[counts[i] != 0]
            times[i] += counts[i] == 0
            n_seen += counts[i]
            n_unseen += counts[i] == 0
    return unseen / n_unseen, every / n - seen / n_seen
