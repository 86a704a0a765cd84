"""The records of what a bootstrap drew, and of the interval that was made of it."""

from typing import cast, get_args

from fastboot._driver.run import Monotone, Run, SeparateResamples
from fastboot._inference.default import NOTES, Form
from fastboot._inference.facts import (
    EVENT_TAILS,
    EventLimits,
    Expansion,
    Facts,
    JackknifeValues,
    MissingEvents,
    StudentInterval,
)
from fastboot._inference.intervals import IntervalSummary
from fastboot._inference.inverted import N_COEFFICIENTS
from fastboot._inference.methods import METHODS
from fastboot._inference.monotone import MonotoneMaps
from fastboot._inference.replicates import Replicates
from fastboot._results.storage.labels import labels_from_record, labels_to_record
from fastboot._results.storage.record import DamagedRecord, Plain, Record
from fastboot._results.storage.schemes import scheme_from_record, scheme_to_record
from fastboot._schemes.scheme import Conventions
from fastboot._typing import Key


def run_to_record(run: Run) -> Plain:
    """Facts that are still pending are left out, since the user's function may not pickle."""
    replicates, conventions = run.without_pending().replicates, run.conventions
    apart, monotone = run.apart, run.monotone
    return {
        "estimate": replicates.estimate,
        "replicates": replicates.values,
        "tie_tolerance": replicates.tolerance,
        "replicate_standard_errors": replicates.standard_errors,
        "observed_standard_error": replicates.observed_se,
        "degrees_of_freedom": replicates.df,
        "scale": replicates.scale,
        "probabilities": replicates.probabilities,
        "null_coefficients": replicates.null_coefficients,
        "resamples_per_subset": replicates.resamples_per_subset,
        "facts": _facts_to_record(replicates.facts),
        "scheme": scheme_to_record(conventions.scheme),
        "valid_methods": conventions.methods,
        "recentred_methods": conventions.recentred,
        "has_strata": conventions.has_strata,
        "variance_is_unbiased": conventions.is_unbiased,
        "method": run.method,
        "is_default": run.is_default,
        "has_bias_rule": run.has_bias_rule,
        "form": run.form,
        "key": run.key,
        "resumed_by": run.resumed_by,
        "n_foreign": run.n_foreign,
        "engine": run.engine,
        "why_not_compiled": run.reason,
        "warnings": run.warnings,
        "labels": labels_to_record(run.labels),
        "has_independent_groups": run.has_independent_groups,
        "apart": apart and {"blocks": apart.blocks, "reason": apart.reason},
        "is_derived": run.is_derived,
        "monotone": monotone
        and {
            "source": run_to_record(monotone.source),
            "directions": monotone.maps.directions,
            "points": monotone.maps.points,
            "images": monotone.maps.images,
        },
    }


def run_from_record(record: Record) -> Run:
    estimate = record.array("estimate")
    shape = estimate.shape
    values = record.array("replicates", (*shape, None))
    replicates = Replicates(
        estimate,
        values,
        tolerance=record.array("tie_tolerance", shape),
        standard_errors=record.optional_array("replicate_standard_errors", values.shape),
        observed_se=record.optional_array("observed_standard_error", shape),
        df=record.optional_array("degrees_of_freedom", shape),
        scale=record.optional_array("scale", shape),
        probabilities=record.optional_array("probabilities", values.shape),
        null_coefficients=record.optional_array(
            "null_coefficients", (*shape, N_COEFFICIENTS * values.shape[-1])
        ),
        resamples_per_subset=record.optional("resamples_per_subset", int),
        facts=_facts_from_record(record.part("facts"), shape),
    )
    if not values.shape[-1]:
        raise DamagedRecord("it has no replicates")
    conventions = Conventions(
        scheme_from_record(record.optional_part("scheme")),
        methods=record.texts("valid_methods"),
        recentred=record.texts("recentred_methods"),
        has_strata=record.get("has_strata", bool),
        is_unbiased=record.get("variance_is_unbiased", bool),
    )
    apart = monotone = None
    if part := record.optional_part("apart"):
        apart = SeparateResamples(part.array("blocks", shape), part.get("reason", str))
    if part := record.optional_part("monotone"):
        source, points = run_from_record(part.part("source")), part.array("points", (*shape, None))
        if source.replicates.values.shape != values.shape:
            raise DamagedRecord("its replicates do not match those that they come from")
        images = part.array("images", points.shape)
        monotone = Monotone(source, MonotoneMaps(part.array("directions", shape), points, images))
    return Run(
        replicates=replicates,
        conventions=conventions,
        method=record.choice("method", METHODS),
        is_default=record.get("is_default", bool),
        has_bias_rule=record.get("has_bias_rule", bool),
        form=cast(Form, record.choice("form", get_args(Form))),
        key=key_from_record(record),
        resumed_by=record.get("resumed_by", tuple),
        n_foreign=record.get("n_foreign", int),
        engine=record.get("engine", str),
        reason=record.optional("why_not_compiled", str),
        warnings=record.texts("warnings"),
        labels=labels_from_record(record.part("labels"), shape),
        has_independent_groups=record.get("has_independent_groups", bool),
        apart=apart,
        is_derived=record.get("is_derived", bool),
        monotone=monotone,
    )


def key_from_record(record: Record) -> Key:
    key = record.get("key", tuple)
    if len(key) != 2 or not all(type(half) is int and 0 <= half < 2**64 for half in key):
        raise DamagedRecord(f"`{record.path}key` is not two 64-bit integers")
    return key[0], key[1]


def _facts_to_record(facts: Facts) -> Plain:
    jackknife, expansion = facts.jackknife, facts.expansion
    reduced, missing = facts.bias_reduced, facts.missing_events
    record: Plain = dict.fromkeys(["jackknife", "expansion", "bias_reduced", "missing_events"])
    if jackknife:
        record["jackknife"] = {
            "values": jackknife.values,
            "n_values": jackknife.n_values,
            "n_units": jackknife.n_units,
            "df_per_unit": jackknife.df_per_unit,
            "multiplicities": jackknife.multiplicities,
        }
    if expansion:
        record["expansion"] = {
            "se_factor": expansion.se_factor,
            "df": expansion.df,
            "df_if_normal": expansion.df_if_normal,
        }
    if reduced:
        record["bias_reduced"] = {"se": reduced.se, "df": reduced.df}
    few = facts.few_active
    record["few_active"] = few and {"se": few.se, "df": few.df}
    if facts.beta_product is not None:  # only a statistic of a survival curve has this key
        record["beta_product"] = facts.beta_product
    record["entry_limits"] = facts.entry_limits
    counts = facts.event_limits
    record["event_limits"] = counts and {"limits": counts.limits, "is_ratio": counts.is_ratio}
    if missing:
        record["missing_events"] = {"span": missing.span, "n_units": missing.n_units}
    return record | {
        "acceleration": facts.acceleration,
        "jackknife_se": facts.jackknife_se,
        "lacks_jackknife": facts.lacks_jackknife,
        "cluster_inflation": facts.cluster_inflation,
        "beyond_data": facts.beyond_data,
        "bounds": facts.bounds,
    }


def _facts_from_record(record: Record, shape: tuple[int, ...]) -> Facts:
    by_side = (*shape, 2)
    jackknife = expansion = few_active = reduced = event_limits = missing = None
    if part := record.optional_part("jackknife"):
        values, n_values = (
            part.array("values", (*shape, None)),
            part.array("n_values", (*shape, None)),
        )
        jackknife = JackknifeValues(
            values,
            n_values,
            n_units=part.array("n_units", n_values.shape),
            df_per_unit=part.array("df_per_unit", n_values.shape),
            multiplicities=part.optional_array("multiplicities", values.shape),
        )
    if part := record.optional_part("expansion"):
        expansion = Expansion(
            part.array("se_factor", shape),
            part.array("df", shape),
            part.array("df_if_normal", shape),
        )
    if part := record.optional_part("few_active"):
        few_active = StudentInterval(part.array("se", shape), part.array("df", shape))
    if part := record.optional_part("bias_reduced"):
        reduced = StudentInterval(part.array("se", shape), part.array("df", shape))
    beta_product = None
    if "beta_product" in record.values:
        beta_product = record.array("beta_product", (*by_side, len(EVENT_TAILS)))
    if part := record.optional_part("event_limits"):
        limits = part.array("limits", (*by_side, len(EVENT_TAILS)))
        event_limits = EventLimits(limits, part.array("is_ratio", shape))
    if part := record.optional_part("missing_events"):
        missing = MissingEvents(part.array("span", by_side), part.array("n_units", by_side))
    return Facts(
        jackknife=jackknife,
        acceleration=record.optional_array("acceleration", shape),
        expansion=expansion,
        jackknife_se=record.optional_array("jackknife_se", shape),
        lacks_jackknife=record.optional_array("lacks_jackknife", shape),
        few_active=few_active,
        event_limits=event_limits,
        beta_product=beta_product,
        entry_limits=record.optional_array("entry_limits", (*by_side, len(EVENT_TAILS))),
        cluster_inflation=record.optional_array("cluster_inflation", shape),
        bias_reduced=reduced,
        missing_events=missing,
        beyond_data=record.optional_array("beyond_data", by_side),
        bounds=record.optional_array("bounds", by_side),
    )


def interval_to_record(summary: IntervalSummary) -> Plain:
    return {
        "limits": summary.limits,
        "monte_carlo_errors": summary.monte_carlo_errors,
        "bias": summary.bias,
        "standard_error": summary.standard_error,
        "n_undefined": summary.n_undefined,
        "is_point": summary.is_point,
        "rules": summary.rules,
    }


def interval_from_record(record: Record, shape: tuple[int, ...]) -> IntervalSummary:
    """An older format does not say which rules acted, so its `rules` are None."""
    rules = {} if record["rules"] is None else record.arrays("rules", shape)
    if unknown := rules.keys() - NOTES.keys():
        raise DamagedRecord(f"it names the rule {unknown.pop()!r:.40}, which is unknown")
    return IntervalSummary(
        limits=record.array("limits", (*shape, 2)),
        monte_carlo_errors=record.array("monte_carlo_errors", (*shape, 2)),
        bias=record.array("bias", shape),
        standard_error=record.array("standard_error", shape),
        n_undefined=record.array("n_undefined", shape),
        is_point=record.array("is_point", shape),
        rules=rules,
    )
