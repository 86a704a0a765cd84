"""Resampling inference on a vectorised, multithreaded kernel."""

from fastboot import stat
from fastboot._procedures.bootstrap import bootstrap
from fastboot._procedures.bootstrap_test import bootstrap_test
from fastboot._procedures.compare_models import compare_models
from fastboot._procedures.config import show_config
from fastboot._procedures.coverage import coverage
from fastboot._procedures.ecdf_band import ecdf_band
from fastboot._procedures.jackknife import jackknife
from fastboot._procedures.monte_carlo_test import monte_carlo_test
from fastboot._procedures.permutation_test import permutation_test
from fastboot._procedures.prediction_error import prediction_error
from fastboot._procedures.regression import regression
from fastboot._procedures.relative_importance import relative_importance
from fastboot._procedures.resamples import counts, indices
from fastboot._results.band import DistributionBand
from fastboot._results.bootstrap import BootstrapResult
from fastboot._results.coverage import CoverageResult
from fastboot._results.hypothesis import HypothesisTestResult
from fastboot._results.interval import ConfidenceInterval
from fastboot._results.jackknife import JackknifeResult
from fastboot._results.regression import RegressionResult
from fastboot._results.responses import MultipleResponseResult
from fastboot._results.storage.format_0 import provide_old_names as _provide_old_names
from fastboot._results.storage.stored import restore
from fastboot._results.validation import ModelComparison, PredictionErrorResult, PredictionErrors
from fastboot._schemes.bayesian import Bayesian
from fastboot._schemes.blocks import CircularBlock, MovingBlock, Stationary
from fastboot._schemes.groups import Cluster, Stratified
from fastboot._schemes.little import BagOfLittleBootstraps
from fastboot._schemes.parametric import Parametric
from fastboot._schemes.residuals import Permutation, Residual, Wild
from fastboot._schemes.sieve import Sieve
from fastboot._schemes.subsample import Subsample
from fastboot._schemes.survey import Survey
from fastboot._validation.estimators import Cox, LeastSquares, Logistic
from fastboot._validation.metric import Metric

_provide_old_names()

__version__ = "0.3.0"

__all__ = [
    "BagOfLittleBootstraps",
    "Bayesian",
    "BootstrapResult",
    "CircularBlock",
    "Cluster",
    "ConfidenceInterval",
    "CoverageResult",
    "Cox",
    "DistributionBand",
    "HypothesisTestResult",
    "JackknifeResult",
    "LeastSquares",
    "Logistic",
    "Metric",
    "ModelComparison",
    "MovingBlock",
    "MultipleResponseResult",
    "Parametric",
    "Permutation",
    "PredictionErrorResult",
    "PredictionErrors",
    "RegressionResult",
    "Residual",
    "Sieve",
    "Stationary",
    "Stratified",
    "Subsample",
    "Survey",
    "Wild",
    "bootstrap",
    "bootstrap_test",
    "compare_models",
    "counts",
    "coverage",
    "ecdf_band",
    "indices",
    "jackknife",
    "monte_carlo_test",
    "permutation_test",
    "prediction_error",
    "regression",
    "relative_importance",
    "restore",
    "show_config",
    "stat",
]
