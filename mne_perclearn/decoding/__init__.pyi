from ._components import ComponentAmplitudes, component_amplitudes
from ._cross_val import cross_val_discriminate, cross_val_generalize
from ._discriminator import SlidingLogisticDiscriminator, window_means
from ._forward import ForwardModel
from ._results import Discrimination, Generalization, Transfer
from ._transfer import cross_val_transfer

__all__ = [
    "ComponentAmplitudes",
    "Discrimination",
    "ForwardModel",
    "Generalization",
    "SlidingLogisticDiscriminator",
    "Transfer",
    "component_amplitudes",
    "cross_val_discriminate",
    "cross_val_generalize",
    "cross_val_transfer",
    "window_means",
]
