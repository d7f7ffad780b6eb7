"""Images degraded by phase noise, after Dakin et al. 2002."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.fft import irfft2, rfft2

from .._errors import InputError


def make_phase_coherence_images(
    images: ArrayLike,
    coherence: ArrayLike,
    *,
    luminance: float | None = None,
    contrast: float | None = None,
    random_state: int | np.random.Generator | None = None,
) -> np.ndarray:
    """Give images one magnitude spectrum, and mix their phases with noise.

    Each phase is the weighted circular mean of the image's and a random one.

    Parameters
    ----------
    images : array-like, shape (n_images, height, width)
        The whole set in grey levels, all categories together, since it supplies the
        mean magnitude spectrum.
    coherence : float | array-like, shape (n_images,)
        The weight of the image's phase, from 0 (noise) to 1 (intact).
    luminance : float | None
        The mean of each result; by default, the set's mean.
    contrast : float | None
        The SD of each result; by default, that of the mean spectrum.
    random_state : int | Generator | None
        The seed; by default, new noise each time.

    Returns
    -------
    images : ndarray, shape (n_images, height, width)
        Equal in magnitude spectrum, luminance and contrast. Pixels are not clipped,
        which would undo that: lower ``contrast`` until they fit the display.

    Examples
    --------
    >>> originals = np.random.default_rng(0).uniform(size=(4, 32, 32))
    >>> noisy = make_phase_coherence_images(originals, 0.325, contrast=0.1)
    >>> noisy.std(axis=(1, 2)).round(6).tolist()
    [0.1, 0.1, 0.1, 0.1]
    """
    pixels, weight = _check_inputs(images, coherence)
    if contrast is not None and not 0 <= contrast < np.inf:
        raise InputError(f"contrast must be a finite SD >= 0; got {contrast}.")
    shape = pixels.shape[1:]
    spectra = rfft2(pixels)
    magnitude = np.abs(spectra).mean(axis=0)
    magnitude[0, 0] = 0.0
    if contrast is not None:
        magnitude *= contrast / irfft2(magnitude, shape).std()
    rng = np.random.default_rng(random_state)
    result = np.empty_like(pixels)
    for index, spectrum in enumerate(spectra):
        # Phases taken from real noise have the symmetry that keeps the result real.
        noise = _get_phasors(rfft2(rng.standard_normal(shape)), 1.0)
        original = _get_phasors(spectrum, noise)
        mixture = weight[index] * original + (1 - weight[index]) * noise
        result[index] = irfft2(magnitude * _get_phasors(mixture, original), shape)
    return result + (pixels.mean() if luminance is None else luminance)


def _get_phasors(spectrum: np.ndarray, fallback: np.ndarray | float) -> np.ndarray:
    """Return unit phasors, with ``fallback`` where the magnitude is rounding error."""
    modulus = np.abs(spectrum)
    defined = modulus > 1e-10 * modulus.max()
    return np.where(defined, spectrum / np.where(defined, modulus, 1.0), fallback)


def _check_inputs(
    images: ArrayLike, coherence: ArrayLike
) -> tuple[np.ndarray, np.ndarray]:
    message = "images must be grey images of one size, shaped (images, height, width)"
    try:
        pixels = np.asarray(images, float)
    except ValueError:
        raise InputError(f"{message}.") from None
    # A last axis of length 3 or 4 indicates a single RGB(A) image.
    if pixels.ndim != 3 or not len(pixels) or min(pixels.shape[1:]) <= 4:
        raise InputError(f"{message}, with height, width > 4; got {pixels.shape}.")
    if not np.isfinite(pixels).all() or not np.ptp(pixels, axis=(1, 2)).any():
        raise InputError("images must have finite pixels, and not all be blank.")
    weight = np.asarray(coherence, float)
    in_range = ((weight >= 0) & (weight <= 1)).all()
    if weight.shape not in ((), (len(pixels),)) or not in_range:
        raise InputError(
            "coherence must be a proportion from 0 to 1 (32.5% is 0.325), or one per "
            f"image; got {weight}."
        )
    return pixels, np.broadcast_to(weight, len(pixels))
