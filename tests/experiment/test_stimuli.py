"""The stimulus parameters can be recovered from the dots and the pixels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter
from scipy.stats import kstest

from mne_perclearn import InputError, viz
from mne_perclearn.experiment import (
    make_glass_pattern,
    make_phase_coherence_images,
    render_dots,
)

SEEDS = st.integers(0, 999)


def compute_spiral_angles(dots):
    """Return the degrees from each dipole's radius to the dipole, modulo 180."""
    first, second = (dots @ [1, 1j]).T
    return np.angle((second - first) / (second + first), deg=True) % 180


def make_images(shape=(48, 40), n=6, seed=0):
    """Return smooth images that differ in spectrum, luminance and contrast."""
    rng = np.random.default_rng(seed)
    return np.array(
        [
            i + (1 + i) * gaussian_filter(rng.normal(size=shape), 0.5 + i / 4)
            for i in range(n)
        ]
    )


@given(st.floats(-90, 180), st.floats(0, 1), SEEDS)
def test_dipoles_match_angle_signal_and_length(angle, signal, seed):
    dots = make_glass_pattern(angle, signal, random_state=seed)
    assert dots.shape == (600, 2, 2) and 3.4 < np.abs(dots).max() <= 7.3 / 2
    assert_allclose(60 * np.linalg.norm(dots[:, 1] - dots[:, 0], axis=1), 15.4)
    error = (compute_spiral_angles(dots) - angle + 90) % 180 - 90
    assert (np.abs(error) < 1e-7).sum() == round(600 * signal)


def test_noise_dipoles_and_positions_are_uniform():
    dots = make_glass_pattern(30, 0, n_dipoles=20_000, length=1, size=5, random_state=0)
    samples = [compute_spiral_angles(dots) / 180, *(dots.mean(axis=1).T / 4 + 0.5)]
    assert min(kstest(sample, "uniform").pvalue for sample in samples) > 0.001


def test_radial_dipoles_have_equal_angles_and_concentric_equal_radii():
    radial, concentric = (
        make_glass_pattern(a, random_state=0) @ [1, 1j] for a in (0, 90)
    )
    assert_allclose((radial[:, 0] / radial[:, 1]).imag, 0, atol=1e-9)
    assert_allclose(*np.abs(concentric).T)


def test_rendered_dots_match_histogram():
    dots = make_glass_pattern(45, random_state=0).reshape(-1, 2)
    edges = np.linspace(-3.65, 3.65, 201)
    counts = np.histogram2d(dots[:, 1], dots[:, 0], [edges, edges])[0]
    assert_array_equal(render_dots(dots, 200), counts[::-1] > 0)


@given(
    st.integers(5, 40), st.integers(5, 40), st.sampled_from([0, 0.325, 0.5, 1]), SEEDS
)
def test_images_have_equal_spectra_luminance_and_contrast(
    height, width, coherence, seed
):
    originals = make_images((height, width), seed=seed)
    images = make_phase_coherence_images(originals, coherence, random_state=seed + 1)
    assert images.shape == originals.shape and np.isrealobj(images)
    spectrum = np.abs(np.fft.fft2(originals)).mean(axis=0)
    spectrum[0, 0] = originals.mean() * height * width
    for image in images:
        assert_allclose(np.abs(np.fft.fft2(image)), spectrum, atol=1e-9)
    assert (
        np.ptp(images.mean(axis=(1, 2))) < 1e-12
        and np.ptp(images.std(axis=(1, 2))) < 1e-12
    )


def test_luminance_and_contrast_match_parameters_for_sparse_spectra():
    bars = np.zeros((3, 32, 32), np.uint8)  # most of their spectra is exactly zero
    bars[0, 8:16] = bars[1, :, 8:24] = 255
    images = make_phase_coherence_images(bars, 1, luminance=128, contrast=20)
    assert_allclose(images.mean(axis=(1, 2)), 128)
    assert_allclose(images.std(axis=(1, 2)), 20)


def test_phases_are_the_weighted_circular_mean():
    originals, weights = make_images(), np.array([0, 0.2, 0.325, 0.375, 0.7, 1])

    def compute_phasors(images):
        spectra = np.fft.fft2(images).reshape(6, -1)[:, 1:]
        return spectra / np.abs(spectra)

    # The same seed gives the same noise, which coherence=0 returns unmixed.
    noise, mixed = (
        compute_phasors(make_phase_coherence_images(originals, w, random_state=5))
        for w in (0, weights)
    )
    original = compute_phasors(originals)
    mean = weights[:, None] * original + (1 - weights[:, None]) * noise
    assert_allclose(mixed, mean / np.abs(mean), atol=1e-6)
    agreement = (mixed / original).real.mean(axis=1)
    assert abs(agreement[0]) < 0.1 and (np.diff(agreement) > -0.05).all()
    assert abs((noise[0] / noise[1]).mean()) < 0.1


def test_figures_show_the_stimuli():
    dots, images = make_glass_pattern(90), make_images()
    (panel,) = viz.plot_glass_patterns({"90°": dots}, show=False).axes
    assert_array_equal(panel.lines[0].get_xydata(), dots.reshape(-1, 2))
    figure = viz.plot_images({"a": images[0], "b": images[5]}, show=False)
    assert len({panel.images[0].get_clim() for panel in figure.axes}) == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: make_glass_pattern(0, 48), "48% is 0.48"),
        (lambda: make_glass_pattern(0, length=15.4), "degrees of visual angle"),
        (lambda: make_glass_pattern(0, n_dipoles=10**9), "1,000,000"),
        (lambda: render_dots([[9, 0]], 100), "within a square"),
        (lambda: render_dots([[0, 0]], 10**6), "8,192"),
        (lambda: make_phase_coherence_images(make_images(), 32.5), "32.5% is 0.325"),
        (
            lambda: make_phase_coherence_images(make_images(), [0.1, 0.2]),
            "one per image",
        ),
        (
            lambda: make_phase_coherence_images(make_images(), 1, contrast=-1),
            "finite SD",
        ),
        (lambda: make_phase_coherence_images(np.ones((64, 64, 3)), 1), "grey images"),
        (lambda: make_phase_coherence_images([np.eye(8), np.eye(9)], 1), "one size"),
        (lambda: make_phase_coherence_images(np.ones((2, 8, 8)), 1), "blank"),
        (lambda: viz.plot_images({}), "at least one"),
    ],
)
def test_invalid_input_raises(call, message):
    with pytest.raises(InputError, match=message):
        call()
