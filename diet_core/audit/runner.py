"""Put a finished run through the checks."""

from collections.abc import Sequence
from dataclasses import dataclass

from diet_core.audit import damage, naming, retrieval
from diet_core.audit.choices import CHECKS, read_checks, read_wordings
from diet_core.audit.evidence import Evidence, Family
from diet_core.audit.finding import Finding
from diet_core.audit.gathering import AuditPictures, Gatherer
from diet_core.audit.linear_probe import check_linear_probe
from diet_core.audit.pool import RetrievalPool
from diet_core.audit.provenance import Provenance, provenance_of
from diet_core.audit.relearning import RELEARNING, check_relearning
from diet_core.data.class_names import name_key
from diet_core.errors import DietError, explain_out_of_memory
from diet_core.evaluation.verdict import index_advice
from diet_core.models.backbone import Backbone
from diet_core.models.cache import FeatureCache
from diet_core.models.encoder import load_encoder
from diet_core.progress import Progress, Work
from diet_core.records.metadata import ImageRecord
from diet_core.records.run import Run

_NEED_THE_FAMILY = {"wordings", "tagging", "parent_search", "siblings"}
_ON_EVIDENCE_ALONE = {
    "naming": naming.check_naming,
    "search": retrieval.check_text_search,
    "reverse_search": retrieval.check_reverse_search,
    "existing_index": retrieval.check_existing_index,
    "image_search": retrieval.check_image_search,
    "probe": check_linear_probe,
}


@dataclass(frozen=True)
class Audit:
    """The findings on one concept of a run, with what they were found on."""

    evidence: Evidence
    findings: tuple[Finding, ...]
    images: tuple[ImageRecord, ...]  # a record for each row of the evidence
    provenance: Provenance
    index_advice: str


def concept_index(run: Run, concept: str | None) -> int:
    """Return which of the run's concepts this is. None is the first."""
    keys = [name_key(name) for name in run.metadata.concepts]
    wanted = name_key(concept) if concept else keys[0]
    if wanted not in keys:
        raise DietError(f"This run forgot {run.metadata.subject}, and not “{concept}”.")
    return keys.index(wanted)


def audit(
    run: Run,
    pictures: AuditPictures,
    concept: int = 0,
    wordings: Sequence[str] = (),
    checks: Sequence[str] = (),
    cache: FeatureCache | None = None,
) -> Work[Audit]:
    """Run these checks, or all, on one concept. They and the wordings are as a user types them."""
    wordings = read_wordings(wordings)
    checks = read_checks([*checks, "wordings"] if checks and wordings else checks)
    with explain_out_of_memory():
        settings = run.settings
        encoder = yield from load_encoder(settings.model, settings.portable_precision, cache)
        gatherer = Gatherer(run, concept, encoder)
        evidence = yield from gatherer.evidence(pictures)
        yield Progress("Searching and probing")
        findings = [check(evidence) for name, check in _ON_EVIDENCE_ALONE.items() if name in checks]
        findings += [*damage.check_retain_classes(evidence), damage.check_outside_dataset(evidence)]
        family = (yield from gatherer.family(evidence)) if _NEED_THE_FAMILY & {*checks} else None
        if "wordings" in checks:
            if family:
                wordings.append(f"{evidence.class_names[concept]} {family.parent}")
            texts = yield from gatherer.wordings(wordings)
            findings.append(naming.check_wordings(evidence, texts))
            findings.append(retrieval.check_worded_search(evidence, texts))
        findings += _family_findings(gatherer.edited, evidence, family)
        if "relearning" in checks:
            findings.append((yield from _relearning(gatherer, evidence, pictures)))
    found = {finding.key: finding for finding in findings}
    return Audit(
        evidence,
        tuple(found[key] for name in checks for key in CHECKS[name]),
        tuple(gatherer.records),
        provenance_of(run, encoder, evidence, gatherer.records, pictures.sources),
        index_advice(run.result.edit),
    )


def _family_findings(model: Backbone, evidence: Evidence, family: Family | None) -> list[Finding]:
    parent = family.parent if family else None
    return [
        naming.check_tagging(evidence, model.logit_scale, model.logit_bias, parent),
        retrieval.check_parent_search(evidence, family),
        damage.check_siblings(evidence, family),
    ]


def _relearning(gatherer: Gatherer, evidence: Evidence, pictures: AuditPictures) -> Work[Finding]:
    if missing := RetrievalPool(evidence).what_is_missing:
        return RELEARNING.unmeasured(missing)
    features = yield from gatherer.readout_features(pictures.files)
    if features is None:
        return RELEARNING.unmeasured("the run's pictures are no longer where they were")
    edit = gatherer.run.result.edit
    return (yield from check_relearning(evidence, gatherer.readout, edit, features))
