from ._anova import mixed_anova, simple_effects
from ._hypothesis_test import Factor, HypothesisTest, Sample, compute_t_test
from ._mixed import MixedModelFit, fit_mixed_model, likelihood_ratio_test
from ._selection import compare_models
from ._session_change import compare_sessions
from ._trend import fit_session_trend

__all__ = [
    "Factor",
    "HypothesisTest",
    "MixedModelFit",
    "Sample",
    "compare_models",
    "compare_sessions",
    "compute_t_test",
    "fit_mixed_model",
    "fit_session_trend",
    "likelihood_ratio_test",
    "mixed_anova",
    "simple_effects",
]
