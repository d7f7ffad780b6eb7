"""Glass patterns: pairs of dots whose orientations define a global form."""

import numpy as np
from numpy.typing import ArrayLike

from .._errors import InputError, check_integer

MAX_DIPOLES = 1_000_000
MAX_PIXELS = 8192


def make_glass_pattern(
    spiral_angle: float,
    signal: float = 1.0,
    *,
    n_dipoles: int = 600,
    length: float = 15.4 / 60,
    size: float = 7.3,
    random_state: int | np.random.Generator | None = None,
) -> np.ndarray:
    """Make the dots of a Glass pattern; the defaults are those of Yang et al.

    Parameters
    ----------
    spiral_angle : float
        Degrees from a signal dipole's radius to the dipole, anticlockwise: 0 is
        radial and 90 is concentric.
    signal : float
        The proportion of dipoles at that angle. The rest have random orientations.
    n_dipoles : int
        The number of pairs of dots.
    length : float
        The distance between the dots of a pair, in degrees of visual angle.
    size : float
        The side of the square that contains every dot, in degrees of visual angle.
    random_state : int | Generator | None
        The seed; by default, a new pattern each time.

    Returns
    -------
    dots : ndarray, shape (n_dipoles, 2, 2)
        For each dipole, signal ones first, the (x, y) of both dots from the centre.
        ``dots.reshape(-1, 2)`` suits ``xys`` of PsychoPy's ``ElementArrayStim``.

    Examples
    --------
    >>> make_glass_pattern(90, signal=0.48).shape
    (600, 2, 2)
    """
    if not (0 <= signal <= 1 and np.isfinite(spiral_angle)):
        raise InputError(
            f"spiral_angle ({spiral_angle}) must be finite, and signal ({signal}) a "
            "proportion from 0 to 1 (48% is 0.48)."
        )
    if not 0 < length < size < np.inf:
        raise InputError(
            f"length ({length:g}) must be above 0 and below size ({size:g}); both are "
            "in degrees of visual angle."
        )
    check_integer("n_dipoles", n_dipoles, range(1, MAX_DIPOLES + 1))
    rng = np.random.default_rng(random_state)
    # The margin is the same at every angle, so the border gives no cue.
    centres = (size - length) * rng.uniform(-0.5, 0.5, (n_dipoles, 2))
    angles = rng.uniform(0, np.pi, n_dipoles)
    angles[: round(signal * n_dipoles)] = np.deg2rad(spiral_angle)
    angles += np.arctan2(centres[:, 1], centres[:, 0])
    offsets = length / 2 * np.column_stack([np.cos(angles), np.sin(angles)])
    return np.stack([centres - offsets, centres + offsets], axis=1)


def render_dots(dots: ArrayLike, n_pixels: int, *, size: float = 7.3) -> np.ndarray:
    """Draw dots of one pixel, white on black.

    Parameters
    ----------
    dots : array-like, shape (..., 2)
        Positions (x, y) from the centre, such as :func:`make_glass_pattern` returns.
    n_pixels : int
        The side of the image.
    size : float
        The side of the image in the dots' units.

    Returns
    -------
    image : ndarray, shape (n_pixels, n_pixels)
        1 at the dots and 0 elsewhere, with the top row first.

    Examples
    --------
    >>> render_dots([[0.5, 0.5]], 2, size=2).tolist()
    [[0.0, 1.0], [0.0, 0.0]]
    """
    check_integer("n_pixels", n_pixels, range(1, MAX_PIXELS + 1))
    positions = np.asarray(dots, float)
    if positions.shape[-1:] != (2,) or not (np.abs(positions) <= size / 2).all():
        raise InputError(f"dots must be (x, y) within a square of size = {size:g}.")
    normalized = positions.reshape(-1, 2) / [size, -size] + 0.5
    column, row = np.minimum(normalized * n_pixels, n_pixels - 1).astype(int).T
    image = np.zeros((n_pixels, n_pixels))
    image[row, column] = 1.0
    return image
