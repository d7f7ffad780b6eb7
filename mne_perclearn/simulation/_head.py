"""A spherical head model: electrode positions and dipole topographies."""

from functools import cache

import mne
import numpy as np
import pandas as pd

from .._errors import InputError, check_integer
from ._seeds import make_rng

# In this order, the first 8, 16, 32 or 64 cover the whole head.
_CH_NAMES = """
Fp1 Fp2 Cz Pz P7 P8 F7 F8 Fz Oz C3 C4 P3 P4 T7 T8
F3 F4 FC1 FC2 FC5 FC6 CP1 CP2 CP5 CP6 O1 O2 FT9 FT10 PO9 PO10
AF7 AF8 AF3 AF4 F1 F2 F5 F6 FT7 FT8 FC3 FC4 C1 C2 C5 C6
TP7 TP8 CP3 CP4 P1 P2 P5 P6 PO7 PO8 PO3 PO4 FCz CPz POz Fpz
""".split()  # noqa: SIM905
_MONTAGE = "easycap-M1"
_LEFT_MASTOID = "TP9"

# The right-hand dipole of each source, as position and moment in a unit sphere (x to
# the right, y to the nose, z up), and the weight of its mirror image on the left.
_SOURCES = {
    "early": ((0.4, -0.4, -0.1), (-0.6, 0.6, 0.55), 0.7),
    "late": ((0.15, -0.2, 0.25), (0.1, -0.5, 0.85), 1.0),
    "feedback": ((0.1, -0.05, 0.3), (0.0, -0.1, 1.0), 1.0),
    "visual": ((0.2, -0.6, 0.0), (0.2, -1.0, 0.1), 1.0),
    "motor": ((0.4, 0.05, 0.45), (-0.4, -0.3, -0.8), 3.0),
    "blink": ((0.3, 0.72, -0.3), (0.0, 0.7, 0.7), 1.0),
    "horizontal": ((0.3, 0.72, -0.3), (-1.0, 0.0, 0.0), -1.0),
    "vertical": ((0.3, 0.72, -0.3), (0.0, 0.0, 1.0), 1.0),
}
_N_BACKGROUND = 200


def make_info(n_channels: int, sfreq: float) -> mne.Info:
    """Return the ``Info`` of the first ``n_channels`` electrodes, with positions."""
    if not 50 <= sfreq <= 10_000:
        raise InputError(f"sfreq must be from 50 to 10,000 Hz, got {sfreq}.")
    info = mne.create_info(_get_ch_names(n_channels), sfreq, "eeg")
    return info.set_montage(_MONTAGE, verbose=False)


def simulate_topographies(
    subject: str = "01", *, n_channels: int = 32, random_state: int = 0
) -> pd.DataFrame:
    """Return the ground-truth source topographies of a simulated subject.

    Parameters
    ----------
    subject : str
        The subject's label; it seeds the dipoles' positions and moments.
    n_channels : int
        From 8 to 64.
    random_state : int
        The seed that the EEG was simulated with.

    Returns
    -------
    pandas.DataFrame
        A row per channel, in the average reference. The columns are ``early``,
        ``late`` and ``feedback``; ``visual`` and ``motor``, which all trials share;
        and ``blink``, ``horizontal`` (left minus right) and ``vertical`` (up minus
        down). Each is 1 or −1 at its peak on the 64-channel cap.

    Examples
    --------
    >>> simulate_topographies()["blink"].idxmax() in ("Fp1", "Fp2")
    True
    """
    ch_names = _get_ch_names(n_channels)
    table = pd.DataFrame(make_topographies(subject, n_channels, random_state), ch_names)
    return table - table.mean()


def make_topographies(
    subject: str, n_channels: int, seed: int
) -> dict[str, np.ndarray]:
    """Return each source's topography against the left mastoid, as it is recorded."""
    rng = make_rng(seed, "head", subject)
    topographies = {}
    for name, (position, moment, left_weight) in _SOURCES.items():
        mirror = np.array([[1, 1, 1], [-1, 1, 1]])
        positions = mirror * position + rng.normal(0, 0.02, (2, 3))
        moments = mirror * moment + rng.normal(0, 0.1, (2, 3))
        potential = _compute_potentials(positions, moments) @ [1, left_weight]
        peak = np.abs(potential - potential.mean()).max()
        topographies[name] = potential[:n_channels] / peak
    return topographies


def make_background_mixing(subject: str, n_channels: int, seed: int) -> np.ndarray:
    """Return the Cholesky factor of the background's spatial covariance.

    In the average reference, a typical channel then has unit variance.
    """
    rng = make_rng(seed, "background", subject)
    positions, moments = rng.standard_normal((2, _N_BACKGROUND, 3))
    positions[:, 2] = np.abs(positions[:, 2]) - 0.3
    radii = rng.uniform(0.4, 0.7, (_N_BACKGROUND, 1))
    positions *= radii / np.linalg.norm(positions, axis=1, keepdims=True)
    leadfield = _compute_potentials(positions, moments)
    leadfield /= np.sqrt(_N_BACKGROUND * leadfield.var(axis=0).mean())
    # A tenth of the variance is independent sensor noise.
    covariance = 0.9 * leadfield @ leadfield.T + 0.1 * np.eye(len(leadfield))
    return np.linalg.cholesky(covariance[:n_channels, :n_channels])


def _compute_potentials(positions: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """Return the dipoles' potentials on a uniform sphere, shaped (64, dipoles)."""
    electrodes = _get_electrode_positions()[:, None]
    offset = electrodes - positions
    distance = np.linalg.norm(offset, axis=2, keepdims=True)
    depth = 1 - (electrodes * positions).sum(axis=2, keepdims=True) + distance
    field = 2 * offset / distance**3 + (electrodes + offset / distance) / depth
    potential = (field * moments).sum(axis=2)
    return potential[:-1] - potential[-1]


@cache
def _get_electrode_positions() -> np.ndarray:
    """Return the positions of ``_CH_NAMES`` and the reference, on the unit sphere."""
    ch_pos = mne.channels.make_standard_montage(_MONTAGE).get_positions()["ch_pos"]
    positions = np.array([ch_pos[name] for name in [*_CH_NAMES, _LEFT_MASTOID]])
    return positions / np.linalg.norm(positions, axis=1, keepdims=True)


def _get_ch_names(n_channels: int) -> list[str]:
    check_integer("n_channels", n_channels, range(8, len(_CH_NAMES) + 1))
    return _CH_NAMES[:n_channels]
