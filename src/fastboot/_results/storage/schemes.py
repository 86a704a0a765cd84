"""The record of a scheme: its public name, and its constructor's arguments."""

import dataclasses
import sys
from typing import Any

from fastboot._results.storage.record import DamagedRecord, Plain, Record
from fastboot._schemes.bayesian import Bayesian
from fastboot._schemes.blocks import CircularBlock, MovingBlock, Stationary
from fastboot._schemes.groups import Cluster, Stratified
from fastboot._schemes.little import BagOfLittleBootstraps
from fastboot._schemes.parametric import UNSTORED, Parametric
from fastboot._schemes.residuals import Permutation, Residual, Wild
from fastboot._schemes.scheme import ORDINARY, Scheme
from fastboot._schemes.sieve import Sieve
from fastboot._schemes.subsample import Subsample
from fastboot._schemes.survey import Survey

SCHEMES: dict[str, type[Scheme]] = {
    "BagOfLittleBootstraps": BagOfLittleBootstraps,
    "Bayesian": Bayesian,
    "CircularBlock": CircularBlock,
    "Cluster": Cluster,
    "MovingBlock": MovingBlock,
    "Parametric": Parametric,
    "Permutation": Permutation,
    "Residual": Residual,
    "Sieve": Sieve,
    "Stationary": Stationary,
    "Stratified": Stratified,
    "Subsample": Subsample,
    "Survey": Survey,
    "Wild": Wild,
}


def scheme_to_record(scheme: Scheme | None) -> Plain | None:
    """The ordinary bootstrap is None."""
    if scheme is None or scheme == ORDINARY:
        return None
    name = type(scheme).__name__
    if SCHEMES.get(name) is not type(scheme):
        return {"subclass": scheme}  # the user's own, which pickles in its own way
    arguments = {f.name: getattr(scheme, f.name) for f in dataclasses.fields(SCHEMES[name])}
    if "distribution" in arguments:
        arguments["distribution"] = _distribution_to_record(arguments["distribution"])
    return {"name": name, "arguments": arguments}


def scheme_from_record(record: Record | None) -> Scheme:
    if record is None:
        return ORDINARY
    if isinstance(record.values.get("subclass"), Scheme):
        return record["subclass"]
    name, stored = record.choice("name", SCHEMES), record.part("arguments")
    arguments = dict(stored.values)
    try:
        if isinstance(arguments.get("distribution"), dict):
            arguments["distribution"] = _distribution_from_record(stored.part("distribution"))
        return SCHEMES[name](**arguments)
    except (TypeError, ValueError, IndexError) as error:
        raise DamagedRecord(f"`{name}` does not take its stored arguments") from error


def _distribution_to_record(distribution: Any) -> Any:
    """One of SciPy's own goes by its name, since its pickle is tied to a version of SciPy."""
    family = getattr(distribution, "dist", distribution)
    if not hasattr(family, "numargs"):  # a simulation of the user's, which may not pickle
        return UNSTORED
    name = family.name
    if type(vars(sys.modules["scipy.stats"]).get(name)) is not type(family):
        is_storable = type(distribution).__module__.startswith("scipy.stats")
        return distribution if is_storable else UNSTORED
    frozen_at = None if family is distribution else (distribution.args, distribution.kwds)
    return {"name": name, "frozen_at": frozen_at}


def _distribution_from_record(record: Record) -> Any:
    from scipy import stats

    family = getattr(stats, record.choice("name", dir(stats)))
    frozen_at = record.optional("frozen_at", tuple)
    return family if frozen_at is None else family(*frozen_at[0], **frozen_at[1])
