"""The rules in docs/architecture.md: imports, trials and errors, and the public names' docs."""

import ast
import graphlib
import inspect
import re
import typing

import pytest
from support import ROOT

import fastboot as fb
from fastboot._evaluators.base import Evaluator
from fastboot._schemes.scheme import Scheme
from fastboot._statistics.reductions import Reduction

PACKAGE = ROOT / "src" / "fastboot"
# From the bottom up. Names in one layer may not know each other.
LAYERS = [
    {"_kernel"},
    {"_core", "_errors", "_typing", "_warn"},
    {"_checks", "_keys"},
    {"_data", "_parallel"},
    {"_fits"},
    {"_inference", "_statistics"},
    {"_schemes", "stat"},
    {"_callables"},
    {"_compiler"},
    {"_evaluators"},
    {"_traits", "_partitioned"},
    {"_driver"},
    {"_derived", "_regression"},
    {"_validation"},
    {"_results"},
    {"_procedures"},
    {"__init__"},
]
LAYER_OF = {name: height for height, names in enumerate(LAYERS) for name in names}
# Each module's source, under a name such as "_driver.stack".
SOURCES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts): path.read_text("utf-8")
    for path in [*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.pyx")]
}
TREES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts): ast.parse(path.read_text("utf-8"))
    for path in PACKAGE.rglob("*.py")
}


def imports_of(source):
    """The modules that it imports anywhere, even inside a function or only for types."""
    pattern = r"^\s*from fastboot\.?(\S*) c?import (\([^)]*\)|.*)"
    for parent, names in re.findall(pattern, source, re.M):
        for name in re.findall(r"\w+", names):
            yield from SOURCES.keys() & {parent, f"{parent}.{name}".lstrip(".")}


def package_of(module):
    return module.partition(".")[0]


def modules_with(pattern):
    return {module for module, source in SOURCES.items() if re.search(pattern, source, re.M)}


def test_imports_run_downward():
    assert modules_with(r"^\s*(from \.|import fastboot)") == set()
    upward = [
        (module, other)
        for module, source in SOURCES.items()
        for other in imports_of(source)
        if package_of(other) != package_of(module)
        and LAYER_OF[package_of(other)] >= LAYER_OF[package_of(module)]
    ]
    assert upward == []


def test_imports_make_no_circle():
    graph = {module: set(imports_of(source)) - {module} for module, source in SOURCES.items()}
    assert {"_driver.stack", "_inference.default"} <= graph["_driver.facts"]
    graphlib.TopologicalSorter(graph).prepare()


def test_only_traits_callables_and_the_compilers_check_run_trials():
    trying = modules_with(
        r"\battempt\(|\bTrial\(|\.with_column\(|\.estimates?_on\w*\(|\.on\(.*\)\.estimate"
    )
    assert "_traits.altered" in trying
    others = {module for module in trying if package_of(module) not in ("_traits", "_callables")}
    assert others == {
        "_derived.function",  # it tries a function of a result's entries, and not the statistic
        "_evaluators.base",  # it defines `estimate_on`
        "_evaluators.called",  # simulated data sets are resamples, not trials
        "_evaluators.simulated",
        "_schemes.shuffled_column",  # it makes the rows that permutations draw, and calls nothing
        "_evaluators.statistic",  # it reweights an expression, and calls nothing
    }


def catches_everything(node):
    if isinstance(node, ast.ExceptHandler):
        caught = "Exception" if node.type is None else ast.unparse(node.type)
    elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("suppress"):
        caught = ast.unparse(node)
    else:
        return False
    return re.search(r"\b(Base)?Exception\b", caught) is not None


def test_only_these_modules_catch_every_error():
    catching = {
        module for module, tree in TREES.items() if any(map(catches_everything, ast.walk(tree)))
    }
    assert catching == {
        # These raise again whatever does not come from the statistic.
        "_callables.attempt",
        "_evaluators.verify",
        # This one adds a note to the error, and raises it again.
        "_driver.jackknife",
        # This one shows a tiny group's ValueError in a note and a warning.
        "_driver.stack",
        # Tracing ends with whatever a symbol raises, and the result gives that reason.
        "_compiler.tracing",
        # This one names the term of a formula that failed.
        "_regression.formulas.factors",
        # These carry errors between threads, or find that a function cannot leave the process.
        "_parallel.threads",
        "_parallel.execution",
        "_parallel.processes",
    }


def test_nothing_goes_by_the_text_of_a_message():
    assert (
        modules_with(r"""in (str|repr)\(\w*err\w*\)|\.(starts|ends)with\(f?["'][^"']* \w""")
        == set()
    )


def family(base):
    return {base.__name__}.union(*map(family, base.__subclasses__()))


def test_nothing_asks_for_the_class_of_an_evaluator_scheme_or_reduction():
    names = (family(Evaluator) | family(Scheme) | family(Reduction)) - {"Scheme"}
    assert {"Compiled", "Cluster", "Sum"} <= names
    assert modules_with(rf"(isinstance\(.*, |type\(.*\) is |case )({'|'.join(names)})\b") == set()


def public_callables():
    """Functions, the classes that users construct, and the methods of results."""
    for name in fb.__all__:
        value = getattr(fb, name)
        if inspect.isfunction(value) or (inspect.isclass(value) and not hasattr(value, "to_frame")):
            if value is not fb.ConfidenceInterval:
                yield pytest.param(value, id=name)
        elif inspect.isclass(value):
            for method, function in inspect.getmembers(value, inspect.isfunction):
                if not method.startswith("_"):
                    yield pytest.param(function, id=f"{name}.{method}")


def documented_parameters(text):
    """The names that head the entries of a numpydoc section "Parameters"."""
    section = re.search(r"^Parameters\n-+\n(.*?)(?=^\w+\n-+$|\Z)", text, re.M | re.S)
    heads = re.findall(r"^(\S[^:\n]*)", section[1], re.M) if section else []
    return sorted(name.strip() for head in heads for name in head.split(","))


def test_a_mention_in_passing_does_not_document_a_parameter():
    text = "Uses `rng`.\n\nParameters\n----------\na, b : int\n    Unlike c.\n\nReturns\n-------\nd"
    assert documented_parameters(text) == ["a", "b"]


@pytest.mark.parametrize("function", list(public_callables()))
def test_exactly_the_parameters_are_documented(function):
    parameters = inspect.signature(function).parameters.keys() - {"self"}
    assert documented_parameters(inspect.getdoc(function)) == sorted(parameters)


@pytest.mark.parametrize("function", list(public_callables()))
def test_every_parameter_has_a_type_that_says_something(function):
    parameters = dict(inspect.signature(function).parameters)
    parameters.pop("self", None)
    vague = (typing.Any, "Any", inspect.Parameter.empty)
    assert [name for name, parameter in parameters.items() if parameter.annotation in vague] == []


@pytest.mark.parametrize("name", fb.__all__)
def test_public_names_have_an_example(name):
    assert "Examples\n--------" in inspect.getdoc(getattr(fb, name))


@pytest.mark.parametrize("name", fb.stat.__all__)
def test_statistics_have_an_example(name):
    assert "Examples\n--------" in inspect.getdoc(getattr(fb.stat, name))
