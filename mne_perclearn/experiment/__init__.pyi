from ._glass import make_glass_pattern, render_dots
from ._phase import make_phase_coherence_images
from ._quest import InterleavedQuest, Quest

__all__ = [
    "InterleavedQuest",
    "Quest",
    "make_glass_pattern",
    "make_phase_coherence_images",
    "render_dots",
]
