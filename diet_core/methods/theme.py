"""A theme subspace for each concept: Oldfield et al., arXiv 2305.14053.

The theme is the concept's name in several wordings, and the rest is the kept names.
"""

from dataclasses import replace

import torch

from diet_core.geometry.subspace import Subspace, frame_of, second_moment, theme_directions
from diet_core.methods.protocol import Brief, ClosedForm


class Theme(ClosedForm):
    """The nearest kept names come in the same wordings, so that wording itself is no theme."""

    @staticmethod
    def subspace(brief: Brief) -> Subspace:
        settings, names = brief.settings, brief.names.cpu()
        reworded = {index: each.cpu() for index, each in brief.reworded.items()}
        themes = [torch.cat([names[c, None], reworded.pop(c)]) for c in range(brief.concepts)]
        rest = torch.cat([names[brief.concepts :], *reworded.values()])
        frame = frame_of(torch.cat([*themes, rest]), settings.space == "tangent")
        others = [second_moment(frame.offsets(rest))]
        bases = [
            theme_directions(frame, theme, others, settings.contrast)[:, : settings.directions]
            for theme in themes
        ]
        basis, spans, _ = torch.linalg.svd(torch.cat(bases, 1), full_matrices=False)
        return replace(frame, basis=basis[:, spans > 1e-3])
