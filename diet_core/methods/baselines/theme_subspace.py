"""A theme subspace for each concept: Oldfield et al., arXiv 2305.14053."""

from dataclasses import replace

import torch
from torch import Tensor

from diet_core.data.templates import TRAINING_TEMPLATES
from diet_core.geometry.subspace import Space, Subspace, fit_frame, second_moment, theme_directions
from diet_core.methods.base import ClosedFormMethod, MethodInputs, TextInputs
from diet_core.methods.registration import register_method
from diet_core.records.method_registry import Hyperparameters, hyperparameter
from diet_core.utils.progress import Work

_NEAREST = 8  # classes in the same wordings, so that those are no part of the theme


class SubspaceHyperparameters(Hyperparameters):
    """The subspace's size, its contrast with other words, and its geometry."""

    contrast: float = hyperparameter(
        0.5,
        "How much a subspace avoids the other words.",
        title="Subspace λ",
        ge=0,
        le=1,
        step=0.05,
    )
    directions: int = hyperparameter(
        4,
        "Directions removed for a concept. Its wordings span 9 at most.",
        title="Subspace k",
        ge=1,
        le=9,
    )
    space: Space = hyperparameter(
        "tangent",
        "The sphere's tangent space, or the flat space around it.",
        title="Subspace geometry",
    )


@register_method(
    "subspace",
    title="Subspace",
    summary="Removes the directions in which the concept's wordings differ from the kept names. "
    "It needs no shots.",
    hyperparameters=SubspaceHyperparameters,
)
class ThemeSubspace(ClosedFormMethod):
    """The subspace whose theme is the concept's prompts, against those of the retain classes."""

    @classmethod
    def gather(cls, texts: TextInputs) -> Work[list[Tensor]]:
        """Encode the concepts in other wordings, and then the nearest retain classes likewise."""
        concepts, names = texts.num_concepts, texts.text_embeddings
        nearness = (names[concepts:] @ names[:concepts].T).amax(-1)
        nearest = nearness.argsort(descending=True, stable=True)[:_NEAREST] + concepts
        return texts.in_templates([*range(concepts), *nearest.tolist()], TRAINING_TEMPLATES)

    def subspace(self, inputs: MethodInputs) -> Subspace:
        config: SubspaceHyperparameters = inputs.hyperparameters
        texts = inputs.text_embeddings.cpu()
        concepts, templated = inputs.num_concepts, inputs.gathered
        themes = [torch.cat([texts[label, None], templated[label]]) for label in range(concepts)]
        rest = torch.cat([texts[concepts:], *templated[concepts:]])
        frame = fit_frame(torch.cat([*themes, rest]), config.space == "tangent")
        others = [second_moment(frame.offsets(rest))]
        bases = [
            theme_directions(frame, theme, others, config.contrast)[:, : config.directions]
            for theme in themes
        ]
        basis, singular_values, _ = torch.linalg.svd(torch.cat(bases, 1), full_matrices=False)
        return replace(frame, basis=basis[:, singular_values > 1e-3])
