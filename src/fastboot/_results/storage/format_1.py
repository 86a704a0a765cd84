"""Turns a record of format 1, which 0.2.0 wrote, into one of format 2.

Format 1 has a dict for each inner object: the name of its class under `KIND`, and its constructor's
arguments. An argument that had a default may be absent.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastboot._data.arrays import is_missing
from fastboot._driver.apart import LISTED_SEPARATELY, OMIT_DIFFERENT_ROWS
from fastboot._regression.formulas.frames import PlainColumn
from fastboot._results.storage.record import DamagedRecord, Plain, Record
from fastboot._schemes.scheme import Scheme
from fastboot._typing import Array

KIND = "fastboot kind"
_FORMS = {"any": "any", "linear": "no poles", "squares": "sum of squares"}


def to_format_2(old: Record) -> Plain:
    kind, convert = _KINDS[old.choice(KIND, _KINDS)]
    return {"kind": kind} | convert(old)


def _copied(old: Record, *names: str, **defaults: Any) -> Plain:
    """The values whose keys stay the same. Those with a default may be absent."""
    required = {name: old[name] for name in names}
    return required | {name: old.values.get(name, value) for name, value in defaults.items()}


def _labels(old: Record) -> Plain:
    optional = old.values.get
    return _copied(
        old, "name", outputs=None, library=None, by=(), groups=(), categories=(), about=()
    ) | {
        "further_outputs": optional("further", ()),
        "columns": optional("lanes"),
        "group_notes": optional("notes", ()),
        "row_counts": optional("rows"),
        "in_seconds": optional("in_seconds", False),
        "index_names": (),
        "first_error": None,
    }


def _scheme(owner: Record) -> Plain | None:
    if isinstance(owner["scheme"], Scheme):  # of a subclass that the user wrote
        return {"subclass": owner["scheme"]}
    old = owner.optional_part("scheme")
    if old is None or old[KIND] == "Ordinary":
        return None
    arguments = {name: value for name, value in old.values.items() if name != KIND}
    if isinstance(arguments.get("distribution"), dict):
        arguments["distribution"] = _copied(old.part("distribution"), "name", "frozen_at")
    return {"name": old[KIND], "arguments": arguments}


def _limits(old: Record) -> Plain:
    return _copied(old.part("confidence_interval"), "low", "high")


def _bootstrap(old: Record) -> Plain:
    summary = old.part("summary")
    interval = _copied(summary, "limits", "bias", "standard_error", "n_undefined") | {
        "monte_carlo_errors": summary["limit_errors"],
        "is_point": summary["degenerate"],
        "rules": None,
    }
    settings = _copied(old, "method", "confidence_level", "alternative")
    return settings | {"run": _run(old.part("run")), "interval": interval}


def _run(old: Record) -> Plain:
    replicates, rules = old.part("replicates"), old.part("rules")
    scheme, labels = _scheme(rules), _labels(old.part("labels"))
    is_survey = scheme is not None and scheme.get("name") == "Survey"
    return (
        _copied(old, "method", "key", "engine", is_default=False, resumed_by=(), n_foreign=0)
        | _copied(replicates, "estimate", scale=None, probabilities=None)
        | {
            "replicates": replicates["values"],
            "tie_tolerance": replicates["tolerance"],
            "replicate_standard_errors": replicates.values.get("errors"),
            "observed_standard_error": replicates.values.get("observed_error"),
            "degrees_of_freedom": None,
            "null_coefficients": replicates.values.get("under_null"),
            "resamples_per_subset": replicates.values.get("period"),
            "facts": _facts(old),
            "has_bias_rule": False,
            "scheme": scheme,
            "valid_methods": rules["methods"],
            "recentred_methods": rules["recentred"],
            "has_strata": rules.values.get("has_strata", False),
            "variance_is_unbiased": rules.values.get("is_unbiased", False),
            "form": _FORMS[rules.choice("form", _FORMS) if "form" in rules.values else "any"],
            "why_not_compiled": old.values.get("reason"),
            "warnings": old.values.get("warnings", ()),
            "labels": labels,
            "has_independent_groups": bool(labels["by"]) and not is_survey,
            "apart": None if is_survey else _apart(replicates, labels, scheme),
            "is_derived": False,
            "monotone": None,
        }
    )


def _apart(replicates: Record, labels: Plain, scheme: Plain | None) -> Plain | None:
    """This format does not say which entries share their resamples, but its labels show it."""
    estimate, counts = replicates.array("estimate"), np.asarray(labels["row_counts"])
    has_counts_by_column = counts.ndim > 2 + bool(labels["by"]) and counts.shape[-3] > 1
    reason = None
    if has_counts_by_column and counts[..., 1, :].any():
        reason = OMIT_DIFFERENT_ROWS
    elif labels["by"] and replicates.values.get("probabilities") is not None:
        reason = LISTED_SEPARATELY
    elif labels["by"] and scheme is not None and scheme.get("name") == "Cluster":
        reason = "this stored result does not say whether its groups share clusters. Run it again."
    blocks = np.arange(estimate.size, dtype=float).reshape(estimate.shape)
    return {"blocks": blocks, "reason": reason} if reason else None


def _facts(run: Record) -> Plain:
    """From the replicates, and from what was worked out later for `.interval`."""
    shape = run.part("replicates").array("estimate").shape
    values = _copied(run.part("replicates"), acceleration=None, expansion=None, safeguards=None)
    if values["acceleration"] is None:
        values["acceleration"] = run.part("late_acceleration")["value"]
    if "late_widening" in run.values:
        values |= run.part("late_widening").optional("value", dict) or {}
    old = Record(values)
    expansion = old.optional_array("expansion", (*shape, 3))
    safeguards = old.optional_array("safeguards", (*shape, 10))
    facts = dict.fromkeys(["jackknife", "expansion", "cluster_inflation", "bias_reduced"])
    facts |= dict.fromkeys(["missing_events", "beyond_data", "bounds", "entry_limits"])
    facts |= dict.fromkeys(["jackknife_se", "lacks_jackknife", "few_active", "event_limits"])
    facts["acceleration"] = old["acceleration"]
    if expansion is not None:
        se_factor, df, df_if_normal = np.moveaxis(expansion, -1, 0)
        facts["expansion"] = {"se_factor": se_factor, "df": df, "df_if_normal": df_if_normal}
    return facts if safeguards is None else facts | _safeguards(safeguards)


def _safeguards(ten: Array) -> Plain:
    """Name the ten numbers of each entry. A pair is for the lower limit and then the upper."""
    # 1 stands for a bound of -1 or 1, and 2 for a bound of 0.
    codes = ten[..., 8:10]
    bounds = np.select([codes == 1, codes == 2], [np.array([-1.0, 1.0]), 0.0], np.nan)
    return {
        "bias_reduced": {"se": ten[..., 0], "df": ten[..., 1]},
        "beyond_data": ten[..., 2:4],
        "missing_events": {"span": ten[..., 4:6], "n_units": ten[..., 6:8]},
        "bounds": bounds,
    }


def _formula(old: Record) -> Plain:
    """This format's formulas saw only the rows that had no missing value, and had no index."""
    columns, categories = old.get("columns", dict), old.get("categories", dict)
    if not columns or not all(isinstance(values, np.ndarray) for values in columns.values()):
        raise DamagedRecord("its formula has no columns")
    is_complete = ~np.any([is_missing(values) for values in columns.values()], axis=0)
    formula = _copied(old, "text", constants={}, fingerprint=None)
    if formula["fingerprint"] is not None and not is_complete.all():
        # Its second line depends on the positions of the rows.
        formula["fingerprint"] = old.array("fingerprint", (2, None)) * [[1], [np.nan]]
    plain = {
        name: PlainColumn(values[is_complete], categories=categories.get(name))._asdict()
        for name, values in columns.items()
    }
    return formula | {"table": {"columns": plain, "index": []}, "series": {}}


def _regression(old: Record) -> Plain:
    fitted = old.part("fitted")
    options = fitted.part("options")
    fit = (
        _copied(fitted, "table", "library", family="gaussian", frequencies=None, offset_name=None)
        | _copied(options, "methods", "n_resamples", "key")
        | _copied(options.part("execution"), workers=None, progress=None)
        | {
            "response": fitted["y"],
            "extras": [{"role": role, "values": v} for role, v in fitted.values.get("extras", ())],
            "n_rows_given": fitted["n_given"],
            "rows_in_use": fitted.values.get("rows"),
            "n_groups_dropped": 0,
            "predictors": predictors(fitted.part("predictors")),
            "formula": None,
            "scheme": _scheme(options),
        }
    )
    if fitted.values.get("formula") is not None:
        fit["formula"] = _formula(fitted.part("formula"))
    return _bootstrap(old) | {
        "classical_standard_error": old["classical"],
        "imposed_pvalue": old["imposed_pvalue"],
        "fit": fit,
    }


def predictors(old: Record) -> Plain:
    terms = [Record(term, "terms.") for term in old.get("terms", tuple)]
    return _copied(old, "intercept", "columns", "by_name") | {
        "terms": [_copied(term, "column", "name", levels=None, first=1) for term in terms]
    }


def _test(old: Record) -> Plain:
    return (
        _copied(old, "statistic", "pvalue", "unadjusted_pvalue", "null_distribution", "exact")
        | _copied(old, "monte_carlo_error", "n_undefined", "alternative", "engine")
        | {
            "probabilities": old.values.get("probabilities"),
            "title": old["_kind"],
            "clusters": None,
            "has_maxima": old["_adjusted"],
            "adjustment": old.values.get("_adjustment"),
            "most_resamples": old.values.get("_most_resamples"),
            "why_not_compiled": old["_reason"],
            "labels": _labels(old.part("_labels")),
        }
    )


def _jackknife(old: Record) -> Plain:
    return (
        _copied(old, "statistic", "values", "bias", "standard_error", "confidence_level", "engine")
        | _limits(old)
        | {
            "scheme": _scheme(old),
            "why_not_compiled": old["_reason"],
            "labels": _labels(old.part("_labels")),
        }
    )


def _band(old: Record) -> Plain:
    copied = _copied(old, "x", "ecdf", "half_width", "bootstrap_distribution", "confidence_level")
    return copied | {"labels": _labels(old.part("_labels"))}


def _coverage(old: Record) -> Plain:
    copied = _copied(old, "methods", "confidence_level", "n_datasets", "engine")
    return copied | {"columns": old["_columns"], "labels": _labels(old.part("_labels"))}


def _prediction_error(old: Record) -> Plain:
    return _copied(old, "method", "loss", "apparent", "no_information", "n_undefined", "engine") | {
        "estimates": {name: np.array(pair) for name, pair in old.get("_estimates", dict).items()},
        "is_score": old.values.get("_is_score", False),
        "labels": _labels(old.part("_labels")),
    }


def _prediction_errors(old: Record) -> Plain:
    results = old.get("results", tuple)
    return {"results": [_prediction_error(Record(result, "results.")) for result in results]}


def _comparison(old: Record) -> Plain:
    return (
        _copied(old, "names", "best", "method", "loss", "apparent", "monte_carlo_error")
        | _copied(old, "difference", "confidence_level", "aic", "aicc", "bic", "r_squared")
        | _limits(old)
        | {"errors": old["_errors"], "labels": _labels(old.part("_labels"))}
    )


_KINDS: dict[str, tuple[str, Callable[[Record], Plain]]] = {
    "BootstrapResult": ("bootstrap", _bootstrap),
    "RegressionResult": ("regression", _regression),
    "HypothesisTestResult": ("test", _test),
    "JackknifeResult": ("jackknife", _jackknife),
    "DistributionBand": ("band", _band),
    "CoverageResult": ("coverage", _coverage),
    "PredictionErrorResult": ("prediction error", _prediction_error),
    "PredictionErrors": ("prediction errors", _prediction_errors),
    "ModelComparison": ("comparison", _comparison),
}
