"""The behavioural estimators as scikit-learn estimators.

The common checks generate an X of any width, and these models take one or two columns
with a meaning. So the checks run on subclasses that pick such columns from it. That of
LearningModel also calls its arguments X and y, and codes y as 0 and 1.
"""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from mne_perclearn import LearningModel, PsychometricFunction, UncertaintyModel


class Psychometric(PsychometricFunction):
    def _get_stimuli(self, X, reset):
        return super()._get_stimuli(X[:, -1:], reset)


class Uncertainty(UncertaintyModel):
    def _get_stimuli(self, X, reset):
        return super()._get_stimuli(
            np.column_stack([-X[:, -1], expit(X[:, 0]).round(1)]), reset
        )

    def _check_direction(self):
        """The checks' labels have an arbitrary direction, so skip this check."""


class Learning(LearningModel):
    def fit(self, X, y):
        return super().fit(select_first_column(X), encode_choices(y))

    def score(self, X, y):
        return super().score(select_first_column(X), encode_choices(y))

    def predict_proba(self, X):
        return super().predict_proba(select_first_column(X), np.ones(len(X)))


def select_first_column(X):
    return X[:, :1] if isinstance(X, np.ndarray) and X.ndim == 2 else X


def encode_choices(y):
    return np.asarray(y) == np.max(y, initial=0)


VECTOR_REASON = "A vector is read as the one column that the model takes."
ORDER_REASON = "A trial's prediction depends on the trials before it."
WIDTH_REASON = "The evidence is always one column, so no n_features_in_ is kept."
EXPECTED_FAILURES = {
    Psychometric: dict(check_fit1d=VECTOR_REASON, check_fit2d_predict1d=VECTOR_REASON),
    Uncertainty: {},
    Learning: dict(
        check_fit1d=VECTOR_REASON,
        check_fit2d_predict1d=VECTOR_REASON,
        check_methods_sample_order_invariance=ORDER_REASON,
        check_methods_subset_invariance=ORDER_REASON,
        check_n_features_in=WIDTH_REASON,
        check_n_features_in_after_fitting=WIDTH_REASON,
    ),
}


@parametrize_with_checks(
    [Psychometric(), Uncertainty(), Learning()],
    expected_failed_checks=lambda estimator: EXPECTED_FAILURES[type(estimator)],
)
def test_common_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def glass_trials():
    rng = np.random.default_rng(0)
    angle, signal = rng.uniform(0, 90, 3000), rng.choice([0.1, 0.3, 0.5, 1], 3000)
    concentric = rng.normal(angle, 100 * np.exp(-8 * signal)) > rng.normal(47, 10, 3000)
    return pd.DataFrame(
        dict(signal=signal, angle=angle, choice=np.where(concentric, "ring", "ray"))
    )


def select_columns(*names):
    return make_column_transformer(("passthrough", list(names)))


def test_cross_validation_prefers_the_true_uncertainty_model(glass_trials):
    pipeline = make_pipeline(select_columns("angle", "signal"), UncertaintyModel())
    grid = dict(uncertaintymodel__kind=["single_simple", "double_simple"])
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss").fit(
        glass_trials, glass_trials.choice
    )
    assert search.best_estimator_[-1].kind == "double_simple"
    without_signal = make_pipeline(select_columns("angle"), PsychometricFunction())
    scores = cross_val_score(
        without_signal, glass_trials, glass_trials.choice, scoring="neg_log_loss"
    )
    assert np.log(0.5) < scores.mean() < search.best_score_


def test_cross_validation_selects_nonzero_max_lapse(glass_trials):
    high_signal = glass_trials[glass_trials.signal >= 0.5]
    y = (high_signal.choice == "ring") ^ (
        np.random.default_rng(1).random(len(high_signal)) < 0.05
    )
    search = GridSearchCV(
        PsychometricFunction(), dict(max_lapse=[0, 0.1]), scoring="neg_log_loss"
    )
    assert search.fit(high_signal[["angle"]], y).best_params_ == dict(max_lapse=0.1)


def test_learning_kinds_are_compared_on_later_trials():
    X = np.random.default_rng(0).choice([-1, -0.5, 0.5, 1], (3000, 1))
    true_params = dict(beta=0.3, beta_final=3, tau=0.3, bias=0)
    y = LearningModel("curve").simulate(X, true_params, random_state=1)
    cv = [
        (train, np.arange(test[-1] + 1)) for train, test in TimeSeriesSplit(3).split(X)
    ]

    def score_later_trials(model, X, y):
        return model.score(X, y, start=len(model.trials_))

    search = GridSearchCV(
        LearningModel(),
        dict(kind=["static", "curve"]),
        cv=cv,
        scoring=score_later_trials,
    )
    assert search.fit(X, y).best_params_ == dict(kind="curve")
    scores = cross_val_score(
        LearningModel("curve"), X, y, cv=cv, scoring=score_later_trials
    )
    assert scores.mean() == pytest.approx(search.best_score_)
    pipeline = make_pipeline(select_columns("evidence"), LearningModel("curve"))
    table = pd.DataFrame(dict(day=1, evidence=X[:, 0]))
    assert pipeline.fit(table, y).score(table, y) == search.best_estimator_.score(X, y)
