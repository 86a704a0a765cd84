"""Makes the run of a function of a result's entries, or of their differences."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fastboot._derived import influence
from fastboot._derived.dependence import SEVERAL, Combine, Dependence
from fastboot._derived.entry_limits import carried_limits, has_few_events, has_limits_of_its_own
from fastboot._derived.function import EntryFunction
from fastboot._derived.monotone import tabulated_maps
from fastboot._driver.labels import Labels
from fastboot._driver.run import Monotone, Run, SeparateResamples
from fastboot._inference import default, ties
from fastboot._inference.facts import NO_FACTS, EventLimits, Facts, StudentInterval
from fastboot._inference.methods import METHODS
from fastboot._inference.replicates import Replicates
from fastboot._parallel.task import allocate
from fastboot._schemes.replicate_weights import scales_of, standard_error_from
from fastboot._typing import Floats, Indices, Mask


class _Source:
    """The run that a question is put to, with its entries along one axis."""

    def __init__(self, run: Run) -> None:
        shape = run.replicates.estimate.shape
        self.run = run.without_pending().mapped(
            lambda array: array.reshape(-1, *array.shape[len(shape) :]), Labels(None)
        )
        self.replicates, _ = self.run.replicates.rescaled(recentre=False)
        self.groups: Indices | None = None  # of each entry, if the groups are independent
        if run.has_independent_groups and run.labels.by:
            self.groups = np.arange(shape[0]).repeat(np.prod(shape[1:], dtype=np.intp))


def applied(run: Run, function: Callable[[Any], Any], limits: Floats) -> Run:
    """The run of the user's function of the entries. `limits` are those that the result shows."""
    source, limits = _Source(run), limits.reshape(-1, 2)
    flat, entries, groups = source.run, source.replicates, source.groups
    combine = EntryFunction(function, run.labels, run.replicates.estimate, entries.values)
    values = combine(entries.values, may_fail=False)
    dependence = Dependence(combine, entries.estimate, entries.values, limits)
    sources = dependence.only_source(np.arange(len(limits)))

    # An entry that stands for each output, where that reads only one block or group of them.
    examples, apart = np.maximum(sources, 0), flat.apart
    if apart:
        blocks = dependence.only_source(apart.blocks.astype(np.intp))
        apart.refuse_if((blocks == SEVERAL).any())
        distinct, first_of_block = np.unique(apart.blocks, return_index=True)
        examples = first_of_block[np.searchsorted(distinct, blocks)]
    tolerance = ties.tolerance(combine.estimate, values, [])
    outputs = _output_replicates(entries, combine.estimate, values, tolerance, examples)
    if entries.df is not None:
        outputs = _with_survey_errors(flat, outputs, _least_among_read(entries.df, dependence))

    kept, facts, keeps_groups = entries.facts.jackknife, NO_FACTS, False
    if groups is None:
        facts = influence.of_shared_units(combine, kept, outputs) if kept else NO_FACTS
    else:
        group_of_output = dependence.only_source(groups)
        if (group_of_output != SEVERAL).all():
            keeps_groups = bool(combine.labels.by) and _are_in_turn(group_of_output, combine.shape)
            members = np.searchsorted(groups, group_of_output)
            if kept:
                facts = influence.within_groups(combine, kept, outputs, groups, members)
            if not keeps_groups:  # nothing would say which group each output's values are from
                facts = facts._replace(jackknife=None)
        elif kept:
            facts = influence.across_groups(combine, entries, outputs, groups, dependence)

    monotone = None
    if maps := tabulated_maps(combine, flat.intervals(None), entries, limits, sources, values):
        monotone = Monotone(flat.mapped(lambda array: array[sources], Labels(None)), maps)
    is_mapped = maps.directions != 0 if maps else np.zeros(len(values), dtype=bool)
    derived = _derived(
        flat,
        outputs.having(facts=_scaled_as(flat, outputs, facts)),
        combine,
        reads=lambda chosen: dependence.on_any(chosen) & ~is_mapped,
    )
    derived = replace(
        derived,
        form="any",
        monotone=monotone,
        apart=apart and SeparateResamples(apart.blocks[examples], apart.reason),
        has_independent_groups=keeps_groups,
    )
    return _in_shape(derived, combine.shape, combine.labels)


def differences(run: Run, first: Indices, second: Indices, labels: Labels) -> Run:
    """The run of the entries at the flat positions `first`, less those at `second`."""
    source, shape, first, second = _Source(run), first.shape, first.ravel(), second.ravel()
    flat, entries, groups, apart = source.run, source.replicates, source.groups, source.run.apart
    if apart:
        apart.refuse_if((apart.blocks[first] != apart.blocks[second]).any())

    @np.errstate(all="ignore")
    def subtract(values: Floats) -> Floats:
        outputs = allocate(first.shape, values.shape[1])
        for output, i, j in zip(outputs, first.tolist(), second.tolist(), strict=True):
            np.subtract(values[i], values[j], out=output)
        return outputs

    estimate = subtract(entries.estimate[:, None])[:, 0]
    tolerance = entries.tolerance[first] + entries.tolerance[second]
    outputs = _output_replicates(entries, estimate, subtract(entries.values), tolerance, first)
    if entries.df is not None:
        df = np.minimum(entries.df[first], entries.df[second])
        outputs = _with_survey_errors(flat, outputs, df)

    kept, facts = entries.facts.jackknife, NO_FACTS
    keeps_groups = groups is not None and bool(labels.by)
    if groups is not None and not keeps_groups:
        se = flat.intervals(None).standard_error
        facts = influence.of_independent_differences(entries.facts, se, first, second)
    elif kept and groups is not None:
        facts = influence.within_groups(subtract, kept, outputs, groups, first)
        facts = _scaled_as(flat, outputs, facts)
    elif kept:
        facts = _scaled_as(flat, outputs, influence.of_shared_units(subtract, kept, outputs))
    derived = _derived(
        flat,
        outputs.having(facts=facts),
        subtract,
        reads=lambda chosen: chosen[first] | chosen[second],
    )
    derived = replace(
        derived,
        form="no poles" if run.form == "sum of squares" else run.form,
        apart=apart and SeparateResamples(apart.blocks[first], apart.reason),
        has_independent_groups=keeps_groups,
    )
    return _in_shape(derived, shape, labels)


def _are_in_turn(group_of_output: Indices, shape: tuple[int, ...]) -> bool:
    """Whether the outputs' first axis runs over the groups. A constant output has the group 0."""
    by_group = group_of_output.reshape(shape[0], -1)
    return bool(np.all((by_group == np.arange(shape[0])[:, None]) | (by_group == 0)))


def _output_replicates(
    entries: Replicates, estimate: Floats, values: Floats, tolerance: Floats, examples: Indices
) -> Replicates:
    """The outputs' replicates. Each has the probabilities, if any, of its entry in `examples`."""
    probabilities = None if entries.probabilities is None else entries.probabilities[examples]
    return Replicates(
        estimate,
        values,
        tolerance,
        probabilities=probabilities,
        resamples_per_subset=entries.resamples_per_subset,
    )


def _least_among_read(values: Floats, dependence: Dependence) -> Floats:
    """For each output, the least of the `values` of the entries that it reads."""
    distinct = np.unique(values[~np.isnan(values)])
    reads = dependence.on_each(values[:, None] == distinct)
    return np.where(reads, distinct, distinct[-1]).min(axis=1)


def _with_survey_errors(run: Run, outputs: Replicates, df: Floats) -> Replicates:
    scales = scales_of(run.conventions.scheme, outputs.values.shape[-1])
    se = standard_error_from(outputs.values, outputs.estimate, scales)
    return outputs.having(observed_se=se, df=df)


def _scaled_as(run: Run, outputs: Replicates, facts: Facts) -> Facts:
    """Adjust the factor for the standard error, as the scheme did for the entries."""
    if facts.expansion is None or facts.jackknife_se is None:
        return facts
    expansion, inflation = facts.expansion, None
    if run.conventions.is_unbiased:
        expansion = expansion._replace(se_factor=np.ones(outputs.estimate.shape))
    if run.replicates.facts.cluster_inflation is not None:
        bootstrap_se = outputs.distribution(outputs.values).sd[..., 0]
        inflation = default.cluster_inflation(facts.jackknife_se, bootstrap_se, expansion)
        expansion = expansion._replace(se_factor=expansion.se_factor * inflation)
    return facts._replace(expansion=expansion, cluster_inflation=inflation)


def _derived(run: Run, outputs: Replicates, combine: Combine, reads: Callable[[Mask], Mask]) -> Run:
    """The outputs get the entries' method if they have what it needs, and else their limits.

    `reads` says which outputs depend on any of some entries.
    """
    method, is_default, facts = run.method, run.is_default, outputs.facts
    needs, is_special = METHODS[method], has_limits_of_its_own(run)
    has_jackknives = run.replicates.facts.jackknife and facts.jackknife
    if has_jackknives and not run.has_independent_groups and outputs.are_random:
        unmapped = reads(np.ones_like(is_special))
        unseen = influence.unseen_disagreements(combine, run.replicates, outputs, unmapped)
        facts = facts._replace(missing_events=unseen)
        outputs = outputs.having(facts=facts)
    if needs.needs_se or needs.needs_null or (needs.needs_jackknife and facts.acceleration is None):
        method, is_default, is_special = "percentile", True, np.ones_like(is_special)
    if is_special.any() and (applies := reads(is_special)).any():
        has_few = has_few_events(run)
        reads_few = reads(has_few) if has_few.any() else np.zeros_like(applies)
        if reads_few.any():
            facts = _with_event_limits(run, facts, combine, reads_few)
        if (applies := applies & ~reads_few).any():
            limits = carried_limits(run, run.intervals(None), is_special, combine, applies)
            facts = facts._replace(entry_limits=limits)
        outputs, is_default = outputs.having(facts=facts), True
    methods = [
        name
        for name in dict.fromkeys([method, *run.conventions.methods])
        if not (METHODS[name].needs_se or METHODS[name].needs_null)
    ]
    return replace(
        run,
        replicates=outputs,
        conventions=replace(run.conventions, methods=tuple(methods)),
        method=method,
        is_default=is_default,
        has_bias_rule=True,
        has_rough_jackknife=False,
        warnings=(),
        monotone=None,
        is_derived=True,
    )


def _with_event_limits(run: Run, facts: Facts, combine: Combine, applies: Mask) -> Facts:
    """For outputs that read a small count, the carried limits replace the formula's.

    Their resamples are erratic, and the t intervals of the other rules would rest on a row or two.
    Since no rule then acts on the output, every entry brings its own limits.
    """
    every_entry = np.ones(run.replicates.estimate.shape, dtype=bool)
    limits = carried_limits(run, run.intervals(None), every_entry, combine, applies)
    few_active = facts.few_active
    if few_active is not None:
        few_active = StudentInterval(*(np.where(applies, np.nan, x) for x in few_active))
    event_limits = EventLimits(limits, is_ratio=np.where(applies, 1.0, np.nan))
    return facts._replace(event_limits=event_limits, few_active=few_active)


def _in_shape(run: Run, shape: tuple[int, ...], labels: Labels) -> Run:
    return run.mapped(lambda array: array.reshape(shape + array.shape[1:]), labels)
