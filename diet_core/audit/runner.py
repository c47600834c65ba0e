"""Put a finished run through the checks."""

from collections.abc import Sequence
from dataclasses import dataclass

from diet_core.audit.catalogue import ALL_CHECKS
from diet_core.audit.checks.wordings import OwnWordings
from diet_core.audit.choices import read_checks, read_wordings
from diet_core.audit.evidence import Concept, Evidence
from diet_core.audit.finding import Finding
from diet_core.audit.gallery import Gallery
from diet_core.audit.gathering import AuditPictures
from diet_core.audit.index_searches import IndexRecord, IndexSearches
from diet_core.audit.models import Models
from diet_core.audit.provenance import Provenance, provenance_of
from diet_core.errors import explain_out_of_memory
from diet_core.evaluation.verdict import index_advice
from diet_core.models.cache import FeatureCache
from diet_core.models.encoder import load_encoder
from diet_core.phrasing import pluralize
from diet_core.progress import Progress, Work
from diet_core.records.metadata import ImageRecord
from diet_core.records.run import Run


@dataclass(frozen=True)
class Audit:
    """The findings on a run, with what they were found on."""

    concepts: tuple[str, ...]  # those that were audited
    findings: tuple[Finding, ...]  # on each concept in turn, and then on the whole edit
    images: tuple[ImageRecord, ...]  # the rows of the findings' rankings
    image_names: tuple[str, ...]  # the class that each shows
    provenance: Provenance
    index_advice: str
    index: IndexSearches | None = None


def audit(
    run: Run,
    pictures: AuditPictures,
    concept: int | None = None,
    wordings: Sequence[str] = (),
    checks: Sequence[str] = (),
    cache: FeatureCache | None = None,
    index: IndexSearches | None = None,
) -> Work[Audit]:
    """Run these checks, or all, on one concept or on all. Texts are as a user types them."""
    own = OwnWordings(read_wordings(wordings))
    chosen = read_checks([*checks, "wordings"] if checks and own else checks, index is not None)
    concepts = [
        Concept(label, name)
        for label, name in enumerate(run.metadata.concepts)
        if concept in (None, label)
    ]
    asked = [
        (name, about)
        for about in (*concepts, None)
        for name in chosen
        if ALL_CHECKS[name][0].is_per_concept == (about is not None)
    ]
    findings: list[Finding] = []
    with explain_out_of_memory():
        settings = run.settings
        encoder = yield from load_encoder(settings.model, settings.portable_precision, cache)
        models = Models(run, encoder)
        gallery = Gallery(run, models, pictures.files)
        evidence = Evidence(run, pictures, own, models, gallery, index)
        for done, (name, about) in enumerate(asked):
            yield Progress("Running the checks", done, len(asked))
            findings += yield from _run_check(name, evidence, about)
    return Audit(
        tuple(each.name for each in concepts),
        tuple(findings),
        tuple(gallery.records),
        tuple(gallery.names),
        provenance_of(run, encoder, evidence, gallery.records, pictures, index),
        _patch_advice(index.record) if index else index_advice(run),
        index,
    )


def _run_check(name: str, evidence: Evidence, concept: Concept | None) -> Work[list[Finding]]:
    findings = []
    for question in ALL_CHECKS[name]:
        findings.append((yield from question.ask(evidence, concept)))
        if not findings[-1].applies:
            break  # its other questions would only say the same
    return findings


def _patch_advice(index: IndexRecord) -> str:
    served = "This holds once queries and labels are embedded by the edited model"
    if not index.rows_to_patch:
        return f"{served}. The index needs no patch."
    return f"{served}, and “diet patch” has changed {pluralize(index.rows_to_patch, 'row')}."
