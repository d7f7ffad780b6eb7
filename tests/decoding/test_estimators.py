"""The discriminator and the forward model, standalone and in pipelines."""

import mne
import numpy as np
import pytest
from mne.decoding import Scaler, UnsupervisedSpatialFilter
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import mne_perclearn as pl

Discriminator = pl.SlidingLogisticDiscriminator


def compute_az(X, y, model=None):
    return pl.cross_val_discriminate(
        model or Discriminator(), X, y, n_permutations=0
    ).az


@parametrize_with_checks([Discriminator(), pl.ForwardModel()])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_sklearn_estimator_checks(estimator, check):
    check(estimator)


def test_fit_matches_sklearn_on_window_means(make_epochs, sklearn_reference):
    epochs, y, _ = make_epochs()
    model = Discriminator(window=0.06, step=0.05, C=0.5).fit(epochs, y)
    np.testing.assert_allclose(model.times_, np.arange(-1, 9) * 0.05)
    odds = []
    for index, centre in enumerate(model.times_):
        inside = np.abs(epochs.times - centre) < 0.031
        assert inside.sum() == 7
        x = sklearn_reference.standardize_channels(
            epochs.get_data()[:, :, inside].mean(axis=2)
        )
        reference_model = LogisticRegression(
            alpha=2, solver="newton-cholesky", tol=1e-12
        ).fit(x, y)
        np.testing.assert_allclose(
            model.transform(epochs)[:, index], x @ reference_model.coef_[0], atol=1e-8
        )
        odds.append(reference_model.decision_function(x))
    np.testing.assert_allclose(
        model.decision_function(epochs), np.mean(odds, axis=0), atol=1e-8
    )


def test_az_is_invariant_to_units_and_input_type(make_epochs):
    epochs, y, _ = make_epochs()
    az = compute_az(epochs, y)
    assert az.max() > 0.85
    on_arrays = Discriminator(times=epochs.times)
    np.testing.assert_array_equal(az, compute_az(epochs.get_data() * 1e6, y, on_arrays))
    np.testing.assert_array_equal(az, compute_az([epochs[i] for i in range(len(y))], y))
    reduced = pl.decoding.window_means(epochs)
    np.testing.assert_array_equal(az, compute_az(reduced, y, Discriminator(window=0)))


@pytest.mark.parametrize("labels", [["car", "face"], [1, 2], [False, True], ["b", "a"]])
def test_last_class_is_positive(make_epochs, labels):
    epochs, y, _ = make_epochs(size=3)
    class_labels = np.array(labels)[y]
    model = Discriminator(tmin=0.25, tmax=0.25).fit(epochs, class_labels)
    assert model.transform(epochs)[class_labels == max(labels)].min() > 0
    np.testing.assert_array_equal(model.predict(epochs), class_labels)


def test_channel_types_are_scaled_separately(make_epochs):
    epochs, y, _ = make_epochs()
    types = ["eeg"] * 4 + ["mag"] * 4 + ["grad"] * 4
    info = mne.create_info(12, 100.0, types)
    az = [
        compute_az(
            mne.EpochsArray(epochs.get_data() * np.repeat(scale, 4)[:, None], info), y
        )
        for scale in ([1, 1, 1], [1, 1e-8, 1e-6])
    ]
    np.testing.assert_array_equal(*az)


def test_good_data_channels_are_matched_by_name(make_epochs):
    epochs, y, _ = make_epochs()
    names, expected = epochs.ch_names, compute_az(epochs.copy().pick(range(2, 12)), y)
    epochs.get_data(copy=False)[:, :2] += y[:, None, None]
    epochs.set_channel_types({names[0]: "eog"}).info["bads"] = [names[1]]
    np.testing.assert_array_equal(compute_az(epochs, y), expected)
    model = Discriminator().fit(epochs, y)
    reordered = epochs.copy().reorder_channels(names[::-1])
    np.testing.assert_allclose(model.transform(reordered), model.transform(epochs))
    with pytest.raises(pl.InputError, match=names[5]):
        model.transform(epochs.copy().drop_channels(names[5]))
    with pytest.raises(pl.InputError, match="does not cover all fitted windows"):
        model.transform(epochs.copy().crop(0, 0.2))


def test_model_selection_accepts_epochs(make_epochs):
    epochs, y, _ = make_epochs()
    model = Discriminator(tmin=0.22, tmax=0.28)
    scores = cross_val_score(model, epochs, y, cv=4)
    arrays = Discriminator(tmin=0.22, tmax=0.28, times=epochs.times)
    np.testing.assert_allclose(
        scores, cross_val_score(arrays, epochs.get_data(), y, cv=4)
    )
    grid = [{"tmin": [t], "tmax": [t]} for t in (0.0, 0.25, 0.4)]
    assert GridSearchCV(model, grid, cv=3).fit(epochs, y).best_params_["tmin"] == 0.25
    stacked = make_pipeline(Discriminator(step=0.05), LogisticRegression())
    assert cross_val_score(stacked, epochs, y, cv=3).mean() > 0.7


def test_pipeline_with_mne_transformers(make_epochs):
    epochs, y, pattern = make_epochs(n=200, size=2)
    X, model = (
        epochs.get_data(),
        Discriminator(times=epochs.times, tmin=0.25, tmax=0.25),
    )
    steps = Scaler(scalings="mean"), UnsupervisedSpatialFilter(PCA(10))
    pipeline = make_pipeline(*steps, model)
    assert cross_val_score(pipeline, X, y, cv=3).mean() > 0.9
    transformed = make_pipeline(*steps).fit_transform(X)
    np.testing.assert_array_equal(
        compute_az(X, y, pipeline), compute_az(transformed, y, model)
    )
    estimated_pattern = pl.ForwardModel(pipeline).fit(X, y).patterns_[0]
    assert np.corrcoef(estimated_pattern, pattern)[0, 1] > 0.95


def test_supervised_pipeline_step_raises(make_epochs):
    epochs, y, _ = make_epochs()
    pipeline = make_pipeline(SelectKBest(k=3), Discriminator())
    with pytest.raises(pl.InputError, match="refitted in every fold"):
        compute_az(epochs.get_data()[:, :, 0], y, pipeline)


def test_forward_model_recovers_pattern_and_gain(make_epochs):
    sizes = []
    for size in (1, 3):
        epochs, y, pattern = make_epochs(n=400, size=size)
        model = pl.ForwardModel(Discriminator(tmin=0.2, tmax=0.3)).fit(epochs, y)
        assert np.corrcoef(model.patterns_[5], pattern)[0, 1] > 0.95
        evoked = model.to_evoked()
        np.testing.assert_allclose(evoked.times, model.times_)
        sizes.append(np.linalg.norm(evoked.data[:, 5]))
    assert sizes[1] > 2 * sizes[0]
    # Far above the noise, one SD of a two-valued amplitude is half the difference.
    assert sizes[1] == pytest.approx(1e-6 * 3 * np.linalg.norm(pattern) / 4, rel=0.05)
    x = epochs.copy().crop(0.23, 0.27).get_data().mean(axis=2)
    slopes = np.polyfit(model.transform(epochs)[:, 5], x, 1)[0]
    np.testing.assert_allclose(model.patterns_[5], slopes)


def test_plots_match_results(make_epochs):
    epochs, y, _ = make_epochs(n_channels=32)
    result = pl.cross_val_discriminate(
        Discriminator(step=0.05), epochs, y, n_permutations=99
    )
    np.testing.assert_array_equal(
        result.plot(show=False).axes[0].lines[0].get_ydata(), result.az
    )
    model = pl.ForwardModel().fit(epochs, y)
    maps = model.plot_topomap([0, 0.25], show=False).axes
    assert [panel.get_title() for panel in maps[:2]] == ["0 ms", "250 ms"]
    without_montage = pl.ForwardModel().fit(epochs.set_montage(None), y)
    bars = without_montage.plot_topomap(0.25, show=False).axes[0].patches
    expected = 1e6 * without_montage.to_evoked().crop(0.25, 0.25).data[:, 0]
    np.testing.assert_allclose([bar.get_height() for bar in bars], expected)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"times": None}, "pass times"),
        ({"times": np.arange(5)}, "one value for each"),
        ({"step": 1e-9}, "limit of 10,000 windows"),
        ({"window": 50}, "Times are in seconds"),
        ({"window": 0.001, "step": 0.005}, "contains no sample"),
    ],
)
def test_invalid_parameters_raise(settings, message):
    X, model = np.ones((6, 2, 20)), Discriminator(times=np.arange(20) / 100)
    with pytest.raises(pl.InputError, match=message):
        model.set_params(**settings).fit(X, [0, 1] * 3)


def test_nan_error_names_epoch_and_channel(make_epochs):
    epochs, y, _ = make_epochs()
    epochs.get_data(copy=False)[7, 3, 20] = np.nan
    with pytest.raises(pl.InputError, match=f"epoch 7, channel {epochs.ch_names[3]}"):
        Discriminator().fit(epochs, y)
