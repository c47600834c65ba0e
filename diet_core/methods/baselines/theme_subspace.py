"""Subspace: remove the directions that are specific to a concept's name from image embeddings.

A concept's *theme* is its name in 9 prompts. The other texts are the prompts of the classes to
keep (the *retain* classes). No images are needed, and nothing is trained.

1. Map the text embeddings to the sphere's tangent space at their mean, unless `space` says not to.
2. Take the top k eigenvectors of  (1 − λ) C_theme − λ C_other,  where each C is a second moment.
   Along these the theme varies much, and the other texts little. λ is `contrast`, k `directions`.
3. Project those directions out of every image embedding.

Oldfield et al., arXiv 2305.14053.
"""

from dataclasses import replace

import torch
from torch import Tensor

from diet_core.data.templates import TRAINING_TEMPLATES
from diet_core.geometry.subspace import Space, Subspace, fit_frame, second_moment, theme_directions
from diet_core.methods.base import ClosedFormMethod, MethodInputs, TextInputs
from diet_core.methods.registration import register_method
from diet_core.records.method_registry import Hyperparameters, hyperparameter
from diet_core.utils.progress import Work

# This many retain classes are put into the same templates as the concept. Otherwise the templates'
# own words would count as part of the theme.
_NEAREST_CLASSES = 8


class SubspaceHyperparameters(Hyperparameters):
    """The subspace's size, its contrast with other words, and its geometry."""

    contrast: float = hyperparameter(
        0.5,
        "How much the removed directions avoid those in which the kept names vary.",
        title="Subspace λ",
        ge=0,
        le=1,
        step=0.05,
    )
    directions: int = hyperparameter(
        4,
        "How many directions are removed for each concept. They are found from its name in 9 "
        "prompts, so there are at most 9.",
        title="Subspace k",
        ge=1,
        le=9,
    )
    space: Space = hyperparameter(
        "tangent",
        "Embeddings lie on a sphere. 'tangent' first maps them to the plane that touches it at "
        "their mean, and 'euclidean' takes them as they are.",
        title="Subspace geometry",
    )


@register_method(
    "subspace",
    title="Subspace",
    summary="Removes from every picture's embedding the directions that set the concept's name "
    "apart from the kept names. It needs no pictures.",
    hyperparameters=SubspaceHyperparameters,
)
class ThemeSubspace(ClosedFormMethod):
    """The subspace whose theme is the concept's prompts, against those of the retain classes."""

    @classmethod
    def gather(cls, texts: TextInputs) -> Work[list[Tensor]]:
        """Encode the concepts in all templates, and then the retain classes nearest to them."""
        concepts, names = texts.num_concepts, texts.text_embeddings
        nearness = (names[concepts:] @ names[:concepts].T).amax(-1)
        nearest = nearness.argsort(descending=True, stable=True)[:_NEAREST_CLASSES] + concepts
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
        # One orthonormal basis for all concepts, whose subspaces may overlap.
        basis, singular_values, _ = torch.linalg.svd(torch.cat(bases, 1), full_matrices=False)
        return replace(frame, basis=basis[:, singular_values > 1e-3])
