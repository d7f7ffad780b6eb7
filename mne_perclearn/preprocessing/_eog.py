"""Project out the eye patterns estimated from a calibration recording."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import mne
import numpy as np
from mne.io.constants import FIFF
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted

from .. import viz
from .._errors import InputError
from .._inputs import as_epochs
from ..viz._docs import fill_doc
from ._channels import get_channel_names, group_by_type, subset_info
from ._cleaning import check_eye_method
from ._eye_patterns import measure_patterns

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MNE_TYPES = (mne.io.BaseRaw, mne.BaseEpochs, mne.Evoked)
_DESCRIPTION = "mne-perclearn eye patterns by "


class EOGCalibrationRegressor(
    TransformerMixin, BaseEstimator, auto_wrap_output_keys=None
):  # type: ignore[call-arg]
    """Project blinks and eye movements out, with patterns from a calibration.

    With the patterns as the columns of A, the clean data are x − A A⁺ x, separately
    for each channel type (Parra et al. 2005).

    Parameters
    ----------
    calibration : mne.io.Raw | path-like | None
        A recording annotated ``blink``, ``left``, ``right``, ``up`` and ``down``,
        filtered like the task; or a file written by `save`. An annotation without a
        duration lasts until the next one. If None, `fit` requires the recording.
    method : "difference" | "pca"
        The horizontal and vertical patterns are the differences of means, left minus
        right and up minus down, or the first principal component of each pair's
        samples. The blink pattern is always a first principal component.

    Attributes
    ----------
    kinds_ : list of str
        Those of ``"blink"``, ``"horizontal"`` and ``"vertical"`` that were found.
    patterns_ : ndarray, shape (n_kinds, n_channels)
        Of unit length within each channel type, and zero at bad channels.
    projs_ : list of mne.Projection
        The same, as a projector per kind and channel type.
    info_ : mne.Info
        The calibration's EEG and MEG channels.
    n_features_in_ : int
        The number of those channels.

    Examples
    --------
    >>> from mne_perclearn import simulation
    >>> eyes = EOGCalibrationRegressor().fit(simulation.simulate_calibration())
    >>> eyes.kinds_, eyes.patterns_.shape
    (['blink', 'horizontal', 'vertical'], (3, 32))
    >>> raw = simulation.simulate_raw(simulation.simulate_trials(1, 1, 20))
    >>> clean = eyes.apply(raw, verbose=False)
    >>> bool(clean.get_data("Fp1").std() < raw.get_data("Fp1").std() / 2)
    True
    """

    def __init__(
        self,
        calibration: mne.io.BaseRaw | str | PathLike[str] | None = None,
        method: str = "difference",
    ) -> None:
        self.calibration = calibration
        self.method = method

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Estimate the patterns.

        Parameters
        ----------
        X : mne.io.Raw | mne.Epochs | ndarray | None
            The calibration. If ``calibration`` is set, nothing is learned from ``X``,
            so that a pipeline never learns from task data.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted estimator.
        """
        check_eye_method(self.method)
        source = X if self.calibration is None else self.calibration
        if isinstance(source, mne.io.BaseRaw):
            self.info_ = _fit_pattern_info(source, self.method)
        elif isinstance(source, str | PathLike):
            self.info_ = _read_pattern_info(source)
        else:
            raise InputError(
                "Eye patterns are learned from a calibration, never from task data. "
                "Pass the annotated Raw to fit, or in a pipeline use "
                "EOGCalibrationRegressor(calibration=raw)."
            )
        self.projs_ = list(self.info_["projs"])
        self.info_["projs"].clear()
        kinds = [proj["desc"].split("-")[-1] for proj in self.projs_]
        self.kinds_ = list(dict.fromkeys(kinds))
        self.n_features_in_ = self.info_["nchan"]
        self.patterns_ = np.zeros((len(self.kinds_), self.n_features_in_))
        for kind, proj in zip(kinds, self.projs_, strict=True):
            picks = [self.info_.ch_names.index(n) for n in proj["data"]["col_names"]]
            self.patterns_[self.kinds_.index(kind), picks] = proj["data"]["data"][0]
        if not (X is None or X is source or isinstance(as_epochs(X), _MNE_TYPES)):
            self._check_array(X)
        return self

    @mne.verbose
    def apply(self, inst: Any, copy: bool = True, *, verbose: Any = None) -> Any:
        """Clean a recording, epochs or an average.

        Channels are matched by name. The patterns and the data's projectors are
        applied jointly. If the data or the calibration have the average reference, or
        only one was re-referenced, the average is projected out too: otherwise part of
        each artefact would remain. A channel that was bad or absent in the calibration
        cannot be cleaned, and is marked bad with a warning.

        Parameters
        ----------
        inst : mne.io.Raw | mne.Epochs | mne.Evoked
            The data.
        copy : bool
            If False, change ``inst`` itself.
        verbose : bool | str | int | None
            MNE's logging level.

        Returns
        -------
        mne.io.Raw | mne.Epochs | mne.Evoked
            The clean data.
        """
        check_is_fitted(self)
        names = get_channel_names(inst.info, self.info_.get_channel_types(unique=True))
        good = [name for name in names if name not in inst.info["bads"]]
        calibrated = set(self.info_.ch_names) - set(self.info_["bads"])
        shared = [name for name in good if name in calibrated]
        average = self._needs_average_reference(inst)
        _check_rank(group_by_type(inst.info, shared), len(self.kinds_), average)
        inst = inst.copy() if copy else inst
        if not isinstance(inst, mne.Evoked):
            inst.load_data()
        if uncalibrated := [name for name in good if name not in calibrated]:
            mne.utils.warn(
                f"Marking {', '.join(uncalibrated)} as bad: the eye calibration has no "
                "pattern for them, so they cannot be cleaned."
            )
            inst.info["bads"] += uncalibrated
        if average and not _has_average_projector(inst.info):
            inst.set_eeg_reference("average", projection=True)
        picks = [self.info_.ch_names.index(name) for name in shared]
        patterns = dict(zip(self.kinds_, self.patterns_[:, picks], strict=True))
        return inst.add_proj(_make_projectors(patterns, inst.info, shared)).apply_proj()

    def transform(self, X: Any) -> Any:
        """Clean task data, as `apply` does.

        Parameters
        ----------
        X : mne.Epochs | ndarray, shape (n_epochs, n_channels[, n_times])
            An array has the channels of ``info_``, in that order.

        Returns
        -------
        mne.Epochs | ndarray
            The clean data, of the same type and shape. In an array, which cannot
            mark them, the calibration's bad channels are zero.
        """
        check_is_fitted(self)
        X = as_epochs(X)
        if isinstance(X, _MNE_TYPES):
            return self.apply(X, verbose=False)
        X = self._check_array(X)
        flat = np.moveaxis(X, 1, 0).reshape(self.n_features_in_, -1)
        clean = self.apply(mne.EvokedArray(flat, self.info_), verbose=False).data
        clean[np.isin(self.info_.ch_names, self.info_["bads"])] = 0
        return np.moveaxis(clean.reshape(-1, len(X), *X.shape[2:]), 0, 1)

    @fill_doc
    def plot(
        self, *, axes: "Sequence[Axes] | None" = None, show: bool = True
    ) -> "Figure":
        """Draw the patterns; see `mne_perclearn.viz.plot_eye_patterns`.

        Parameters
        ----------
        axes : sequence of matplotlib.axes.Axes | None
            One per pattern.
        %(show_and_returns)s
        """
        check_is_fitted(self)
        patterns = dict(zip(self.kinds_, self.patterns_, strict=True))
        return viz.plot_eye_patterns(patterns, self.info_, axes=axes, show=show)

    def save(self, fname: str | PathLike[str], overwrite: bool = False) -> None:
        """Write the patterns and the channels to a FIF file.

        Parameters
        ----------
        fname : path-like
            Should end in ``_proj.fif``. `read_eog_calibration` reads it, and so
            does `mne.read_proj`.
        overwrite : bool
            Whether to replace a file of that name.
        """
        check_is_fitted(self)
        evoked = mne.EvokedArray(self.patterns_.T, self.info_)
        evoked.add_proj(self.projs_, verbose=False)
        mne.io.write_info(fname, evoked.info, overwrite=overwrite, verbose=False)

    def _check_array(self, X: Any) -> np.ndarray:
        X = check_array(X, allow_nd=True, dtype=np.float64, estimator=self)
        if X.ndim > 3 or X.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input: the calibration's channels. "
                "Pass (epochs, channels, times), or Epochs to match channels by name."
            )
        return X

    def _needs_average_reference(self, inst: Any) -> bool:
        """Return whether the patterns and ``inst`` may differ in EEG reference."""
        is_eeg = np.equal(self.info_.get_channel_types(), "eeg")
        if not (is_eeg.any() and "eeg" in inst):
            return False
        flags = {bool(info["custom_ref_applied"]) for info in (inst.info, self.info_)}
        if _has_average_projector(inst.info) or len(flags) > 1:
            return True
        # Arrays and vendors' files do not record their reference.
        names = get_channel_names(inst.info, ("eeg",))
        if isinstance(inst, mne.io.BaseRaw):
            data = inst.get_data(names, stop=min(inst.n_times, 10_000))
        else:
            data = np.moveaxis(inst.get_data(names), -2, 0).reshape(len(names), -1)
        good_data = data[~np.isin(names, inst.info["bads"])]
        return any(map(_sums_to_zero, (self.patterns_.T[is_eeg], data, good_data)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


def read_eog_calibration(fname: str | PathLike[str]) -> EOGCalibrationRegressor:
    """Read the eye patterns that `EOGCalibrationRegressor.save` wrote.

    Parameters
    ----------
    fname : path-like
        The ``*_proj.fif`` file.

    Returns
    -------
    EOGCalibrationRegressor
        Fitted. Its ``calibration`` is the file, so its clones work in pipelines.
    """
    method = _read_pattern_info(fname)["description"].removeprefix(_DESCRIPTION)
    return EOGCalibrationRegressor(Path(fname).absolute(), method).fit()


def _fit_pattern_info(raw: mne.io.BaseRaw, method: str) -> mne.Info:
    """Return the info of the data channels, with the patterns as its projectors."""
    names = get_channel_names(raw.info)
    good = [name for name in names if name not in raw.info["bads"]]
    if not good:
        raise InputError("The eye calibration has no good EEG or MEG channel.")
    info = subset_info(raw.info, names)
    info["description"] = _DESCRIPTION + method
    info["projs"][:] = _make_projectors(measure_patterns(raw, good, method), info, good)
    return info


def _read_pattern_info(fname: str | PathLike[str]) -> mne.Info:
    message = f"{fname} was not written by EOGCalibrationRegressor.save."
    try:
        info = mne.io.read_info(fname, verbose=False)
    except ValueError as error:
        raise InputError(message) from error
    if not (info["description"] or "").startswith(_DESCRIPTION):
        raise InputError(message)
    return info


def _make_projectors(
    patterns: dict[str, np.ndarray], info: mne.Info, names: list[str]
) -> list[mne.Projection]:
    return [
        mne.Projection(
            data={
                "nrow": 1,
                "ncol": len(picks),
                "row_names": None,
                "col_names": [names[pick] for pick in picks],
                "data": pattern[None, picks] / (np.linalg.norm(pattern[picks]) or 1),
            },
            desc=f"{channel_type}-eye-{kind}",
        )
        for channel_type, picks in group_by_type(info, names).items()
        for kind, pattern in patterns.items()
    ]


def _check_rank(types: dict[str, np.ndarray], n_patterns: int, average: bool) -> None:
    if not types:
        raise InputError("The data and the eye calibration share no good channel.")
    for kind, picks in types.items():
        if len(picks) <= n_patterns + (average and kind == "eeg"):
            raise InputError(
                f"Removing {n_patterns} eye patterns would zero all {len(picks)} good "
                f"{kind} channels. Use fewer calibration markers, or no calibration."
            )


def _has_average_projector(info: mne.Info) -> bool:
    return any(p["kind"] == FIFF.FIFFV_PROJ_ITEM_EEG_AVREF for p in info["projs"])


def _sums_to_zero(data: np.ndarray) -> bool:
    """Return whether the channels (rows) sum to zero, up to 16-bit quantisation."""
    return bool(np.linalg.norm(data.sum(axis=0)) < 5e-3 * np.linalg.norm(data))
