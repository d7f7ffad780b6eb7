from ._components import plot_amplitudes, plot_az_curves, plot_gain_schematic
from ._decoding import plot_discrimination, plot_generalization, plot_transfer
from ._learning import (
    plot_decision_variable,
    plot_model_accuracy,
    plot_model_comparison,
    plot_weights,
)
from ._psychometric import (
    plot_block_curve,
    plot_by_group,
    plot_psychometric,
    plot_psychometric_curves,
)
from ._sensors import plot_erps, plot_eye_patterns, plot_topographies
from ._stimuli import plot_glass_patterns, plot_images
from ._training import plot_by_session, plot_subject_points
from ._uncertainty import (
    plot_criterion_uncertainty,
    plot_signal_uncertainty,
    plot_uncertainty_fit,
    plot_uncertainty_model,
)

__all__ = [
    "plot_amplitudes",
    "plot_az_curves",
    "plot_block_curve",
    "plot_by_group",
    "plot_by_session",
    "plot_criterion_uncertainty",
    "plot_decision_variable",
    "plot_discrimination",
    "plot_erps",
    "plot_eye_patterns",
    "plot_gain_schematic",
    "plot_generalization",
    "plot_glass_patterns",
    "plot_images",
    "plot_model_accuracy",
    "plot_model_comparison",
    "plot_psychometric",
    "plot_psychometric_curves",
    "plot_signal_uncertainty",
    "plot_subject_points",
    "plot_topographies",
    "plot_transfer",
    "plot_uncertainty_fit",
    "plot_uncertainty_model",
    "plot_weights",
]
