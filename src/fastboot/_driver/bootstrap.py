"""The one bootstrap, behind every procedure that makes intervals."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from fastboot._driver.apart import entries_apart
from fastboot._driver.continuation import Earlier
from fastboot._driver.facts import facts_for_bca, facts_for_default
from fastboot._driver.jackknife import is_rough
from fastboot._driver.little import little_bootstraps
from fastboot._driver.problem import Problem
from fastboot._driver.report import labels_of, warnings_of
from fastboot._driver.run import Options, PendingFacts, Run
from fastboot._driver.sampling import (
    Sampling,
    every_resample,
    needs_recombined_weights,
    with_replicate_weights,
)
from fastboot._driver.stack import Stack, Stacks
from fastboot._inference.facts import Facts
from fastboot._inference.methods import METHODS
from fastboot._inference.replicates import Replicates
from fastboot._parallel.execution import Execution
from fastboot._schemes.replicate_weights import ReplicateWeights
from fastboot._schemes.scheme import Conventions
from fastboot._schemes.sources import Subsets
from fastboot._traits.typical_values import OtherGroups

_RECOMBINED = (
    "The jackknife weights are recombined, as a quantile needs; `method='t'` takes them as given."
)
_USES_AN_EXTREME = (
    "The statistic uses a minimum or maximum, which the data bounds on one side only. With its "
    "rate, `fb.Subsample` gives both limits."
)


class _Needs:
    """What the methods that were asked for need, between them."""

    def __init__(self, methods: Sequence[str], is_default: bool) -> None:
        self.standard_errors = self.jackknife = self.null_coefficients = False
        self.default_rules = is_default
        for name in methods:
            method = METHODS[name]
            self.standard_errors |= method.needs_se
            self.jackknife |= method.needs_jackknife
            self.null_coefficients |= method.needs_null
            self.default_rules |= method.needs_expansion


def resample(problem: Problem, options: Options, earlier_run: Run | None = None) -> Run:
    """Draw the replicates, after those of an earlier run if one is given."""
    earlier = None
    if earlier_run:
        n_foreign = earlier_run.n_foreign
        if earlier_run.key != options.key:  # check it on its own stream, and then leave that
            as_it_was = options._replace(key=earlier_run.key, n_resamples=0)
            earlier_run = resample(problem, as_it_was, earlier_run)
            n_foreign = earlier_run.replicates.values.shape[-1]
        earlier = Earlier.of(earlier_run, problem, n_foreign)
        options = options._replace(scheme=options.scheme.continuing(earlier_run.conventions.scheme))

    # Bind the statistic and the scheme to each part of the data.
    n_resamples = 0 if options.n_resamples is None else max(options.n_resamples, 1)
    if earlier:
        n_resamples += earlier.replicates.values.shape[-1]
    bound = Stacks.of(problem, options.scheme, options.key, n_resamples)
    conventions = _common_conventions(bound.stacks, options)
    methods = [method or conventions.methods[0] for method in options.methods]
    for method in methods:
        conventions.check(method)
    is_default = None in options.methods
    needs = _Needs(methods, is_default)
    if earlier and needs.standard_errors:
        earlier.check_can_be_studentized()

    # Draw each stack's replicates, and find the facts that the methods need besides.
    other_groups = problem.other_groups

    def bootstrap(stack: Stack) -> Replicates:
        replicates = _replicates(stack, options, needs, earlier and earlier.piece(bound, stack))
        facts = _facts(stack, replicates, needs, options.execution, other_groups)
        return replicates.having(facts=facts)

    done = bound.map(bootstrap)
    replicates = done.values[0] if done.is_whole else Replicates.merged(done.values, done.joined)

    first, shown, warnings = done.stacks[0], done.shown, warnings_of(done)
    if is_default and first.traits.is_extreme and not conventions.fits_extremes:
        warnings.append(_USES_AN_EXTREME)
    has_rough_jackknife = needs.default_rules and any(
        is_rough(stack, part.facts) for stack, part in zip(done.stacks, done.values, strict=True)
    )
    is_pending = first.design.jackknife_draws and (
        replicates.facts.expansion is None or has_rough_jackknife
    )
    labels = labels_of(done, replicates.estimate.ndim)
    if is_default and needs_recombined_weights(first):
        labels = replace(labels, about=(*labels.about, _RECOMBINED))
    return Run(
        replicates=replicates,
        conventions=conventions,
        method=methods[options.methods.index(None) if is_default else 0],
        key=options.key,
        engine=shown.evaluator.engine,
        labels=labels,
        reason=shown.evaluator.reason,
        form=shown.traits.form,
        is_default=is_default,
        has_rough_jackknife=has_rough_jackknife,
        n_foreign=earlier.n_foreign if earlier else 0,
        warnings=tuple(warnings),
        pending=_pending_facts(done, options.execution, other_groups) if is_pending else None,
        has_independent_groups=problem.groups is not None and not options.scheme.has_domains,
        apart=None if done.is_whole else entries_apart(done, replicates, options.scheme),
    )


def _common_conventions(stacks: Sequence[Stack], options: Options) -> Conventions:
    """If the stacks estimated different settings, the result shows the scheme as it was given."""
    conventions = stacks[0].design.conventions
    for stack in stacks[1:]:
        other = stack.design.conventions
        if other != conventions:
            has_strata = conventions.has_strata or other.has_strata
            conventions = replace(conventions, scheme=options.scheme, has_strata=has_strata)
    return conventions


def _replicates(
    stack: Stack, options: Options, needs: _Needs, earlier: Earlier | None
) -> Replicates:
    """Draw one stack's replicates, in the way that its design calls for."""
    design, execution = stack.design, options.execution
    if isinstance(design.source, ReplicateWeights):
        if earlier:
            raise ValueError("A survey has only its own `replicates`, so no more can be added.")
        return with_replicate_weights(stack, design.source, execution, None in options.methods)
    if options.n_resamples is None:
        return every_resample(stack, execution, needs.standard_errors)
    if design.scale and stack.traits.grows_with_rows():
        raise ValueError(
            f"The `statistic` depends on the number of rows, as a sum or a t does, so "
            f"{design.conventions.scheme!r} cannot rescale it. Use a mean or a difference."
        )
    if isinstance(design.source, Subsets):
        if earlier:
            raise ValueError(earlier.NO_MORE_SUBSETS)
        return little_bootstraps(stack, design.source, options.n_resamples, execution)
    sampling = Sampling(stack, execution, needs.standard_errors)
    if earlier:
        sampling.resume(earlier)
    sampling.extend(options.n_resamples)
    return sampling.replicates(with_null_coefficients=needs.null_coefficients)


def _facts(
    stack: Stack,
    replicates: Replicates,
    needs: _Needs,
    execution: Execution,
    other_groups: OtherGroups | None,
) -> Facts:
    """What the methods need. A quick jackknife is made anyway, so that `.interval` has it."""
    has_jackknife = bool(stack.design.jackknife_draws)
    if needs.default_rules or (has_jackknife and stack.evaluator.has_quick_jackknife):
        return facts_for_default(stack, replicates, execution, other_groups, needs.default_rules)
    if has_jackknife and needs.jackknife:
        return facts_for_bca(stack, replicates, execution)
    return replicates.facts


def _pending_facts(
    done: Stacks[Replicates], execution: Execution, other_groups: OtherGroups | None
) -> PendingFacts:
    """The user may change the data before the facts are needed, so this keeps a copy of it."""
    stacks = [stack.with_evaluator(stack.evaluator.detached()) for stack in done.stacks]
    for_default = partial(facts_for_default, other_groups=other_groups and other_groups.copy())

    def compute(for_expanded: bool) -> Facts:
        find = for_default if for_expanded else facts_for_bca
        parts = [find(*pair, execution) for pair in zip(stacks, done.values, strict=True)]
        return Facts.merged(parts, [part.estimate for part in done.values], done.joined)

    return PendingFacts(compute)
