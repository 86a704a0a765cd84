"""The record of a regression's data and model, from which contrasts and predictions are made."""

from typing import get_args

from fastboot._driver.run import Options
from fastboot._parallel.execution import Execution
from fastboot._regression.families import FAMILIES
from fastboot._regression.fitted import FittedModel
from fastboot._regression.model import Role
from fastboot._regression.predictors import Predictors, Term
from fastboot._results.storage.formulas import formula_from_record, formula_to_record
from fastboot._results.storage.record import Plain, Record
from fastboot._results.storage.runs import key_from_record
from fastboot._results.storage.schemes import scheme_from_record, scheme_to_record


def fit_to_record(fitted: FittedModel) -> Plain:
    formula = fitted.formula
    return options_to_record(fitted.options) | {
        "table": fitted.table,
        "response": fitted.y,
        "extras": [{"role": role, "values": values} for role, values in fitted.extras],
        "frequencies": fitted.frequencies,
        "n_rows_given": fitted.n_given,
        "rows_in_use": fitted.rows,
        "library": fitted.library,
        "family": fitted.family.name,
        "offset_name": fitted.offset_name,
        "n_groups_dropped": fitted.n_groups_dropped,
        "predictors": predictors_to_record(fitted.predictors),
        "formula": None if formula is None else formula_to_record(formula),
    }


def options_to_record(options: Options) -> Plain:
    return {
        "scheme": scheme_to_record(options.scheme),
        "methods": options.methods,
        "n_resamples": options.n_resamples,
        "key": options.key,
        "workers": options.execution.workers,
        "progress": options.execution.progress,
    }


def options_from_record(record: Record) -> Options:
    return Options(
        scheme=scheme_from_record(record.optional_part("scheme")),
        methods=record.get("methods", tuple),
        n_resamples=record.optional("n_resamples", int),
        key=key_from_record(record),
        execution=Execution(
            workers=record.optional("workers", int), progress=record.optional("progress", bool)
        ),
    )


def fit_from_record(record: Record) -> FittedModel:
    predictors = predictors_from_record(record.part("predictors"))
    table = record.array("table", (None, len(predictors.terms)))
    one_per_row = (len(table),)
    formula = record.optional_part("formula")
    extras = [
        (extra.choice("role", get_args(Role)), extra.array("values", one_per_row))
        for extra in record.parts("extras")
    ]
    return FittedModel(
        table=table,
        y=record.array("response", one_per_row),
        extras=tuple(extras),
        frequencies=record.optional_array("frequencies", one_per_row),
        n_given=record.get("n_rows_given", int),
        rows=record.optional_array("rows_in_use", one_per_row),
        library=record.optional("library", str),
        family=FAMILIES[record.choice("family", FAMILIES)],
        offset_name=record["offset_name"],
        predictors=predictors,
        formula=None if formula is None else formula_from_record(formula),
        options=options_from_record(record),
        n_groups_dropped=record.get("n_groups_dropped", int),
    )


def predictors_to_record(predictors: Predictors) -> Plain:
    terms = [
        {"column": term.column, "name": term.name, "levels": term.levels, "first": term.first}
        for term in predictors.terms
    ]
    return {
        "terms": terms,
        "intercept": predictors.intercept,
        "columns": predictors.columns,
        "by_name": predictors.by_name,
    }


def predictors_from_record(record: Record) -> Predictors:
    terms = [
        Term(
            column=term["column"],
            name=term.get("name", str),
            levels=term.optional("levels", tuple),
            first=term.get("first", int),
        )
        for term in record.parts("terms")
    ]
    return Predictors(
        terms=tuple(terms),
        intercept=record.get("intercept", bool),
        columns=record.get("columns", tuple),
        by_name=record.get("by_name", bool),
    )
