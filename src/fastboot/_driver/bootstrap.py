"""The one bootstrap, behind every procedure that makes intervals."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastboot._driver.jackknife import influence_of
from fastboot._driver.little import little_bootstraps
from fastboot._driver.problem import Problem
from fastboot._driver.report import labels_of, warnings_of
from fastboot._driver.run import NOTHING_DEFERRED, Deferred, Options, Run
from fastboot._driver.stack import Stack, Stacks
from fastboot._driver.widening import widening
from fastboot._evaluators.base import Evaluator, Studentized
from fastboot._evaluators.simulated import simulated
from fastboot._inference import exact
from fastboot._inference.intervals import Replicates
from fastboot._inference.methods import METHODS
from fastboot._inference.tolerance import tie_tolerance
from fastboot._parallel.execution import Execution
from fastboot._parallel.task import allocate, in_pieces
from fastboot._schemes import enumeration
from fastboot._schemes.scheme import Design, Rules
from fastboot._schemes.sources import Perturbed, Simulated, Subsets
from fastboot._typing import Floats, Key

NOT_A_CONTINUATION = "`bootstrap_result` comes from other data, or another statistic or scheme."
_NO_MORE_SUBSETS = "A bag of little bootstraps cannot be continued; raise `n_subsets`."
_RECHECKED = 8

Plans = Iterable[tuple[Any, Studentized]]  # a task for each slice of the outputs; mostly just one


def resample(problem: Problem, options: Options, earlier: Run | None = None) -> Run:
    """Draw the replicates, after those of an `earlier` run if one is given."""
    n_foreign = earlier.n_foreign if earlier else 0
    if earlier and earlier.key != options.key:  # check it on its own stream, and then leave that
        earlier = resample(problem, options._replace(key=earlier.key, n_resamples=0), earlier)
        n_foreign = earlier.replicates.values.shape[-1]
    if earlier:
        options = options._replace(scheme=options.scheme.continuing(earlier.rules.scheme))
    height = 0 if options.n_resamples is None else max(options.n_resamples, 1)
    bound = Stacks.of(problem, options.scheme, options.key, height)
    rules, methods = _rules_and_methods(bound.stacks, options)
    needs = [METHODS[method] for method in methods]
    studentize, is_promised = False, None in options.methods
    for each in needs:
        studentize |= each.needs_errors
        is_promised |= each.needs_expansion
    before = None if earlier is None else _in_order_of_groups(earlier, problem)
    if before and studentize and n_foreign and before.errors is None:
        raise ValueError("`method='studentized'` can only continue one stream of fastboot's.")

    def work(stack: Stack) -> Replicates:
        if options.n_resamples is None:
            drawn = _enumerated(stack, options, studentize)
        else:
            own = before and _earlier_share(bound, stack, before)
            drawn = _drawn(stack, options, studentize, own, n_foreign)
        evaluator, design, execution = stack.evaluator, stack.design, options.execution
        if design.rules.scheme.imposes_null and any(each.needs_null for each in needs):
            drawn = drawn.having(under_null=_under_null(stack, drawn, execution))
        if (unseen := evaluator.unseen_errors(design)) is not None:
            for each in (drawn.values, drawn.under_null):
                if each is not None:
                    each[unseen] = np.nan
        if is_promised or (design.jackknifed and evaluator.has_quick_jackknife):
            return drawn.having(**widening(stack, drawn, execution, is_promised))
        if design.jackknifed and any(each.needs_jackknife for each in needs):
            return drawn.having(acceleration=influence_of(stack, execution, drawn.tolerance)[0])
        return drawn

    done = bound.each(work)
    replicates = _joined(done, done.values)
    late = [NOTHING_DEFERRED] * 2
    if replicates.expansion is None and done.stacks[0].design.jackknifed:
        late = _deferred(done, options.execution)
    is_default, warnings = None in options.methods, warnings_of(done)
    if is_default and done.stacks[0].extreme and not rules.fits_extremes:
        warnings.append(
            "The statistic uses a minimum or maximum, which the data bounds on one side only. With "
            "its rate, `fb.Subsample` gives both limits."
        )
    shown = done.shown
    if shown.has_no_poles:
        rules = replace(rules, form="linear")
    method = methods[options.methods.index(None) if is_default else 0]
    return Run(
        *(replicates, late[0], rules, method, options.key),
        *(shown.engine, labels_of(done, replicates.estimate.ndim), shown.reason, n_foreign),
        warnings=tuple(warnings),
        is_default=is_default,
        late_widening=late[1],
    )


def _joined(done: Stacks[Replicates], parts: list[Replicates]) -> Replicates:
    return parts[0] if done.is_whole else Replicates.combined(done.joined, parts)


def _rules_and_methods(stacks: Sequence[Stack], options: Options) -> tuple[Rules, list[str]]:
    rules = stacks[0].design.rules
    for stack in stacks[1:]:
        if (other := stack.design.rules) != rules:  # they estimated other settings
            rules = replace(
                rules, scheme=options.scheme, has_strata=rules.has_strata or other.has_strata
            )
    methods = [method or rules.methods[0] for method in options.methods]
    for method in methods:
        rules.check(method)
    return rules, methods


def _deferred(done: Stacks[Replicates], execution: Execution) -> list[Deferred]:
    """The acceleration, and the widening. The user may change the data, so this keeps a copy."""
    stacks = [stack._replace(evaluator=stack.evaluator.detached()) for stack in done.stacks]
    pairs = list(zip(stacks, done.values, strict=True))

    def acceleration() -> Floats:
        return done.joined([influence_of(s, execution, r.tolerance).acceleration for s, r in pairs])

    def widened() -> dict[str, Any]:
        whole = _joined(done, [r.having(**widening(s, r, execution)) for s, r in pairs])
        return {name: vars(whole)[name] for name in ("acceleration", "expansion", "safeguards")}

    return [Deferred(acceleration), Deferred(widened)]


def _under_null(stack: Stack, drawn: Replicates, execution: Execution) -> Floats:
    source: Any = stack.design.source
    assert drawn.observed_error is not None
    five = allocate((len(drawn.estimate), 5), drawn.values.shape[-1])
    tasks = stack.evaluator.under_null(source, stack.key, drawn.observed_error)
    for out, task in zip(five, tasks, strict=True):
        execution.fill(out, task)
    return five.reshape(len(five), -1)


def _drawn(
    stack: Stack, options: Options, studentize: bool, earlier: Replicates | None, n_foreign: int
) -> Replicates:
    evaluator, design, key = stack.evaluator, stack.design, stack.key
    if design.scale:
        _refuse_growth(stack)
    plans: Callable[[bool], Plans]
    match design.source:
        case Subsets() as source:
            if earlier:
                raise ValueError(_NO_MORE_SUBSETS)
            return little_bootstraps(evaluator, source, options.n_resamples or 0, options.execution)
        case Perturbed() as responses:
            plans, studentize = lambda _: evaluator.perturbed(responses, key), True
        case Simulated() as source:
            plans = partial(_simulating, evaluator, source, design)
        case _:
            plans = partial(_counting, evaluator, design, key)

    estimate, start = evaluator.estimate, earlier.values.shape[-1] if earlier else 0
    both = allocate((1 + studentize, *estimate.shape), start + (options.n_resamples or 0))
    if earlier:
        is_blank = not n_foreign and np.isnan(earlier.estimate).all()
        if not is_blank:
            _check_continues(earlier, plans, n_foreign)
        if is_blank or (studentize and earlier.errors is None):
            start = 0  # the same stream gives the earlier replicates again, with what they lack
        else:
            both[..., :start] = [earlier.values, earlier.errors][: len(both)]
    known = []
    for outputs, plan in plans(studentize):
        options.execution.fill(both[:, outputs] if studentize else both[0], plan.task, start)
        known.append(plan.observed_error)
    return Replicates(
        estimate,
        both[0],
        tie_tolerance(estimate, both[0], evaluator.data),
        errors=both[1] if studentize else None,
        observed_error=np.concatenate(known) if known[1:] else known[0],  # type: ignore[arg-type]
        scale=None if design.scale is None else np.full(estimate.shape, design.scale),
    )


def _counting(evaluator: Evaluator, design: Design, key: Key, studentize: bool) -> Plans:
    if studentize:
        return [(..., evaluator.studentized(design.draws, key))]
    return [(..., Studentized(evaluator.replicates(design.draws), None))]


def _simulating(evaluator: Evaluator, source: Simulated, design: Design, studentize: bool) -> Plans:
    task = simulated(evaluator, source, design.draws if studentize else None)
    return [
        (..., Studentized(task, evaluator.standard_error(design.draws) if studentize else None))
    ]


def _enumerated(stack: Stack, options: Options, studentize: bool) -> Replicates:
    scheme = stack.design.rules.scheme
    if not scheme.enumerable or scheme.crossed(stack.evaluator.data):
        raise ValueError(f"The resamples of {scheme!r} cannot be listed; give `n_resamples`.")
    draws, count = enumeration.enumerated(stack.design.draws)
    listed = stack._replace(design=stack.design._replace(draws=draws))
    every = _drawn(listed, options._replace(n_resamples=count), studentize, None, 0)
    both = np.stack([every.values] if every.errors is None else [every.values, every.errors])
    tolerance = np.broadcast_to(every.tolerance, both.shape[:-1])
    both, chances = exact.distinct(both, tolerance, enumeration.probabilities(draws, count))
    return replace(
        every,
        values=both[0],
        errors=both[1] if studentize else None,
        probabilities=np.broadcast_to(chances, both.shape[1:]),
    )


def _refuse_growth(stack: Stack) -> None:
    """Repeating every row changes a sum or a t statistic by the same factor each time."""
    evaluator, data, once = stack.evaluator, stack.evaluator.data, stack.evaluator.estimate
    twice, again = (
        evaluator.on(data.subset([np.repeat(np.arange(n), k) for n in data.sizes])).estimate
        for k in (2, 4)
    )
    with np.errstate(all="ignore"):
        first, second = np.log(twice / once), np.log(again / twice)
    grows = (np.abs(first) > 0.3) & (np.abs(first - second) < 0.1)
    columns = (data.numbers() or [once]) if grows.any() else []
    size = max((np.abs(np.nan_to_num(e, posinf=0, neginf=0)).max() for e in columns), default=0)
    if np.any(grows & (np.abs(once) > 1e-9 * size)):
        raise ValueError(
            f"The `statistic` depends on the number of rows, as a sum or a t does, so "
            f"{stack.design.rules.scheme!r} cannot rescale it. Use a mean or a difference."
        )


def _earlier_share(bound: Stacks[None], stack: Stack, earlier: Replicates) -> Replicates:
    with contextlib.suppress(IndexError):
        own = earlier.each(partial(bound.share, stack))
        if own.estimate.shape == stack.evaluator.estimate.shape:
            return own
    raise ValueError(NOT_A_CONTINUATION)


def _in_order_of_groups(earlier: Run, problem: Problem) -> Replicates:
    """A stored result may have its groups sorted, where a Categorical now orders them."""
    if earlier.replicates.period:
        raise ValueError(_NO_MORE_SUBSETS)
    if problem.groups is None:
        return earlier.replicates
    if earlier.replicates.estimate.shape[:1] != (len(problem.groups.keys),):
        raise ValueError(NOT_A_CONTINUATION)
    places = {key: i for i, key in enumerate(earlier.labels.groups)}
    order = list(map(places.get, problem.groups.keys, problem.groups.streams))
    return earlier.replicates.each(lambda values, _: values[order])


def _check_continues(earlier: Replicates, plans: Callable[[bool], Plans], n_foreign: int) -> None:
    """The last few of the earlier replicates must come out again."""
    stop, studentized = earlier.values.shape[-1], earlier.errors is not None
    start = max(stop - _RECHECKED, n_foreign)
    if start == stop:
        return

    def again() -> Floats:
        ((_, plan),) = plans(studentized)
        return in_pieces(plan.task, start, stop)[0 if studentized else ...]

    values, slack = again(), 1e3 * earlier.tolerance[..., None]
    if np.allclose(earlier.values[..., start:], values, 1e-9, slack, equal_nan=True):
        return
    if np.array_equal(values, again(), equal_nan=True):  # or else the statistic is random
        raise ValueError(NOT_A_CONTINUATION)
