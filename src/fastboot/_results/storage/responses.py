"""The record of the fits of many responses."""

import numpy as np

from fastboot._regression.freedman_lane import FreedmanLane
from fastboot._regression.responses import ManyResponses
from fastboot._results.storage.fits import options_from_record, options_to_record
from fastboot._results.storage.record import Plain, Record
from fastboot._schemes.residuals import shuffle_within


def responses_to_record(fits: ManyResponses) -> Plain:
    design = fits.design
    return options_to_record(fits.options) | {
        "names": fits.names,
        "response_names": fits.response_names,
        "basis": design.basis,
        "root_weights": design.root_weights,
        "residual_df": design.residual_df,
        "strata": design.strata,
        "on_basis": fits.on_basis,
        "coefficients": fits.coefficients,
        "residuals": fits.residuals,
        "scales": fits.scales,
    }


def responses_from_record(record: Record) -> ManyResponses:
    options, names = options_from_record(record), record.texts("names")
    basis = record.array("basis", (len(names), None))
    residuals = record.array("residuals", (None, basis.shape[1]))
    strata = np.unique(record.array("strata", basis.shape[1:]), return_inverse=True)[1]
    design = FreedmanLane(
        basis=basis,
        root_weights=record.array("root_weights", basis.shape[1:]),
        residual_df=record.get("residual_df", int),
        strata=strata,
        shuffle=shuffle_within(strata, options.key),
        key=options.key,
    )
    return ManyResponses(
        names=names,
        response_names=record.optional("response_names", tuple),
        design=design,
        on_basis=record.array("on_basis", (len(names), len(names))),
        coefficients=record.array("coefficients", (len(names), len(residuals))),
        residuals=residuals,
        scales=record.array("scales", (len(residuals),)),
        options=options,
    )
