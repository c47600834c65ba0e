"""Gather the evidence on a finished run, and put it through every check."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from diet_core.api import backbone_of
from diet_core.audit import finding_again, naming
from diet_core.audit.evidence import Evidence, Finding
from diet_core.audit.relearning import relearning, unmeasured
from diet_core.backbones.editing import Cut, EditedTower, projected
from diet_core.backbones.encoder import Encoder
from diet_core.data import limits
from diet_core.data.collection import Collection, outside_collection
from diet_core.data.files import PictureFile
from diet_core.data.pictures import Picture
from diet_core.data.sampling import Reader, spread_evenly
from diet_core.data.task import names_to_keep
from diet_core.data.wordings import AUDIT_WORDINGS
from diet_core.errors import DietError, explaining_exhausted_memory
from diet_core.runs.preparation import encode, open_encoder, recorded
from diet_core.runs.record import PictureRecord, Progress, Run, Scene
from diet_core.runs.repeat import locate

_OUTSIDE_PER_CLASS = 8
_MOST_OUTSIDE = 320
_MOST_OUTSIDE_BELOW_READOUT = 48


@dataclass(frozen=True)
class Audit:
    evidence: Evidence
    findings: tuple[Finding, ...]
    pictures: tuple[PictureRecord, ...]  # a record for each row of the evidence


def audit(
    run: Run,
    files: Sequence[PictureFile],
    concept: int = 0,
    wordings: Sequence[str] = (),
    outside: Collection | None = None,
) -> Generator[Progress, None, Audit]:
    """`files` may hold the run's pictures, which relearning needs.

    A wording with {} is a template for all names. One without is another name for the concept.
    """
    scene, edit = run.scene, run.result.edit
    if not (scene.rows("heldout", concept) or scene.rows("shot", concept)):
        raise DietError(f"The run has no pictures of “{scene.names[concept]}” to audit.")
    if len(wordings) > limits.WORDINGS:
        raise DietError(f"That is more than the limit of {limits.WORDINGS} wordings.")
    with explaining_exhausted_memory():
        encoder = yield from open_encoder(run.settings.for_this_machine())
        backbone = backbone_of(run).edited(edit)
        model = EditedTower(Cut(backbone, backbone.level_of(run.settings.depth), encoder.dtype))

        collection = outside or outside_collection()
        names, _ = names_to_keep(scene.names, collection.classes)
        classes = {label: collection.classes[name] for label, name in enumerate(names)}
        room = _MOST_OUTSIDE if model.cut.is_readout else _MOST_OUTSIDE_BELOW_READOUT
        drawn = spread_evenly(classes, Reader(), _OUTSIDE_PER_CLASS, room)
        texts = yield from encoder.names(names, collection.template)
        features, before = yield from encode(encoder, [each for _, each in drawn], model.cut.level)
        features = yield from _up_to_readout(model, features)
        readout = Cut(backbone, backbone.tower.top, encoder.dtype)
        after = EditedTower(readout).unit_embeddings(readout.in_batches(features))

        pictures = (*scene.pictures, *recorded(drawn, "retained"))
        evidence = Evidence(
            scene.names,
            scene.name_embeddings,
            concept,
            before=np.concatenate([scene.embeddings, before]),
            after=np.concatenate([run.result.embeddings, projected(torch.tensor(after), edit)]),
            labels=np.array([picture.label for picture in pictures]),
            shots=scene.rows("shot", concept),
            heldout=scene.rows("heldout", concept),
            retained=scene.rows("retained"),
            outside=list(range(len(scene.pictures), len(pictures))),
        )
        reworded = yield from _reworded(encoder, scene, concept, wordings)
        yield Progress("Searching and probing")
        findings = [
            naming.held_out(evidence),
            naming.other_wordings(evidence, reworded),
            finding_again.text_search(evidence),
            finding_again.linear_probe(evidence),
        ]
        found = locate(scene.pictures, files)
        if all(each.digest in found for each in scene.pictures):
            own = [Picture(found[each.digest], each.digest, b"") for each in scene.pictures]
            own_features = yield from encoder.features(own, model.cut.level)
            features = (yield from _up_to_readout(model, own_features)) + features
            findings.append((yield from relearning(evidence, readout, edit, features)))
        else:
            findings.append(unmeasured("the run's pictures are no longer where they were"))
        findings += naming.damage_by_class(evidence)
        outside_names = {name: text.numpy() for name, text in zip(names, texts, strict=True)}
        findings.append(naming.damage_outside(evidence, outside_names))
    return Audit(evidence, tuple(findings), pictures)


def _up_to_readout(
    model: EditedTower, features: list[Tensor]
) -> Generator[Progress, None, list[Tensor]]:
    if model.cut.is_readout:
        return features
    climbed: list[Tensor] = []
    for batch in model.cut.in_batches(features):
        yield Progress("Running the edited blocks", len(climbed), len(features))
        with torch.no_grad():
            climbed += model.up_to_readout(batch).cpu()
    return climbed


def _reworded(
    encoder: Encoder, scene: Scene, concept: int, own: Sequence[str]
) -> Generator[Progress, None, dict[str, np.ndarray]]:
    reworded = {}
    for wording in dict.fromkeys([*AUDIT_WORDINGS, *own]):
        names, template = list(scene.names), wording
        if "{}" not in wording:
            names[concept], template = wording, scene.settings.template or "{}"
        reworded[wording] = torch.stack((yield from encoder.names(names, template))).numpy()
    return reworded
