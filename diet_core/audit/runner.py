"""Runs the checks on a finished run, and records what they were run on. See `audit`."""

import hashlib
import pkgutil
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import import_module
from typing import Any

from diet_core.audit import checks, registry
from diet_core.audit.checks.wordings import UserWordings
from diet_core.audit.evidence import CLIP_ART, OUTSIDE, ClipArt, Kept, Outside, Subject, Unlisted
from diet_core.audit.pictures import AuditPictures, Gallery, ModelPair
from diet_core.audit.registry import Concept, Evidence, Finding, Question, SuppliedEvidence
from diet_core.audit.verdict import index_advice
from diet_core.data import limits
from diet_core.data.class_names import split_class_names
from diet_core.io.edit_files import edit_hash
from diet_core.models.cache import FeatureCache
from diet_core.models.encoder import load_encoder
from diet_core.models.hardware import portable_precision
from diet_core.records.metadata import ImageRecord
from diet_core.records.run import Run
from diet_core.utils.errors import DietError, explain_out_of_memory
from diet_core.utils.paths import modules_called
from diet_core.utils.progress import Progress, Work
from diet_core.version import __version__

# The modules of checks, as a report lists them. Any other module follows these.
_ORDER = (
    "naming",
    "wordings",
    "kinds",
    "search",
    "linear_probe",
    "relearning",
    "membership",
    "damage",
)
# What users write for the name in a template: {name}, {0}, {{ label }}, <class>, [CLASS] and %s.
_PLACEHOLDER = re.compile(r"\{+\s*\w*\s*\}+|[<\[](name|class|label|concept)[>\]]|%s", re.IGNORECASE)


@dataclass(frozen=True)
class AuditData:
    """The images that the chosen checks measured."""

    sources: tuple[str, ...]  # none for uploads, and for what ships with the package
    concept_pictures: int
    kept_pictures: int
    unlisted_pictures: int
    outside: str
    outside_pictures: int
    sha256: str  # of the files' own hashes, sorted and joined by newlines


@dataclass(frozen=True)
class Provenance:
    """What an audit was made on, so that a reviewer can tell that it is about their files."""

    method: str
    model: str
    model_revision: str | None  # its commit on the Hub
    model_fingerprint: str
    adapter_file: str
    adapter_sha256: str
    data: AuditData
    template: str | None
    seed: int
    precision: str
    version: str
    date: str


@dataclass(frozen=True)
class Audit:
    """The findings on a run, with the pictures and the provenance that belong to them."""

    concepts: tuple[str, ...]  # those that were audited
    findings: tuple[Finding, ...]  # on each concept in turn, and then on the whole edit
    images: tuple[ImageRecord, ...]  # the rows of the findings' rankings
    image_names: tuple[str, ...]  # the class of each image
    provenance: Provenance
    advice: str  # on what to do with stored embeddings
    offered: tuple[str, ...]  # the usual checks, whether or not they were asked for
    appendices: tuple[registry.Appendix, ...]


def audit(
    run: Run,
    pictures: AuditPictures,
    concept: int | None = None,
    wordings: Sequence[str] = (),
    checks: Sequence[str] = (),
    cache: FeatureCache | None = None,
    supplied: SuppliedEvidence | None = None,
) -> Work[Audit]:
    """Audit one concept, by default all. `wordings` and `checks` are texts as a user types them."""
    user_wordings = UserWordings(read_wordings(wordings))
    if checks and user_wordings:
        checks = [*checks, "wordings"]
    chosen = read_checks(checks, type(supplied))
    concepts = [
        Concept(label, name)
        for label, name in enumerate(run.metadata.concepts)
        if concept in (None, label)
    ]
    planned = [
        (name, target)
        for target in (*concepts, None)  # None stands for the whole edit
        for name in chosen
        if ALL_CHECKS[name][0].is_per_concept == (target is not None)
    ]
    findings: list[Finding] = []
    with explain_out_of_memory():
        settings = run.settings
        encoder = yield from load_encoder(
            settings.model, portable_precision(settings.precision), cache
        )
        models = ModelPair(run, encoder)
        gallery = Gallery(run, models, pictures.files)
        evidence = Evidence(run, pictures, user_wordings, models, gallery, supplied)
        for done, (name, target) in enumerate(planned):
            yield Progress("Running the checks", done, len(planned))
            for question in ALL_CHECKS[name]:
                findings.append((yield from question.ask(evidence, target)))
                if not findings[-1].applies:
                    break  # the check's other questions would only say the same
    names = tuple(concept.name for concept in concepts)
    appendices = tuple(write(run, evidence, names) for write in registry.APPENDIX_WRITERS)
    return Audit(
        names,
        tuple(findings),
        tuple(gallery.records),
        tuple(gallery.names),
        _provenance(run, gallery, evidence, pictures),
        " ".join(part.advice for part in appendices if part.advice) or index_advice(run),
        usual_checks(type(supplied)),
        appendices,
    )


def read_checks(typed: Iterable[str], supplied: type | None = None) -> tuple[str, ...]:
    """Return the checks that a user's texts name, in the audit's order, or else the usual ones."""
    texts = list(typed)
    names = " ".join(texts).lower().replace("-", "_").replace(",", " ").split()
    offered = _offered_checks(supplied)
    unknown = [name for name in names if name not in offered]
    if unknown and unknown[0] in ALL_CHECKS:
        missing = _missing_evidence(unknown[0], supplied)[0]
        raise DietError(f"The check {unknown[0]} needs {missing.description}.")
    if unknown or (texts and not names):
        problem = f"There is no check called “{unknown[0]}”" if unknown else "No check is named"
        raise DietError(f"{problem}. Choose from: {', '.join(offered)}.")
    return tuple(name for name in offered if name in (names or usual_checks(supplied)))


def usual_checks(supplied: type | None = None) -> tuple[str, ...]:
    """Return the checks that an audit runs if none is named."""
    return tuple(n for n in _offered_checks(supplied) if not ALL_CHECKS[n][0].is_on_request)


def read_wordings(texts: Iterable[str], most: int | None = limits.WORDINGS) -> list[str]:
    """Parse a user's texts into templates, each with one {}, and other names for the concept.

    Newlines and semicolons separate wordings. Commas separate only names, since a template
    may contain one.
    """
    wordings = []
    for typed in (part.strip() for text in texts for part in re.split(r"[;\n]", text)):
        wording, places = _PLACEHOLDER.subn("{}", typed)
        if places > 1:
            raise DietError(
                f"“{typed[:80]}” has {places} places for the name. Separate wordings by semicolons."
            )
        if re.search("[{}]", wording.replace("{}", "")):
            raise DietError(f"“{typed[:80]}” has a stray brace. Write {{}} where the name goes.")
        wordings += [wording] if places else split_class_names(wording)
    if most and len(set(wordings)) > most:
        raise DietError(
            f"That is more than the limit of {most} wordings. An audit with --index has no limit."
        )
    return wordings


def _provenance(
    run: Run, gallery: Gallery, evidence: Evidence, pictures: AuditPictures
) -> Provenance:
    def count(kind: type[Any]) -> int:
        return sum(len(group.pictures) for group in evidence.gathered(kind))

    encoder = gallery.models.encoder
    digests = "\n".join(sorted({image.digest for image in gallery.records}))
    adapter_file, adapter_sha256 = edit_hash(run.result.edit)
    return Provenance(
        method=run.settings.method,
        model=run.settings.model,
        model_revision=encoder.backbone.revision,
        model_fingerprint=encoder.backbone.fingerprint,
        adapter_file=adapter_file,
        adapter_sha256=adapter_sha256,
        data=AuditData(
            sources=tuple(dict.fromkeys([*run.metadata.sources, *pictures.sources])),
            concept_pictures=count(Subject),
            kept_pictures=count(Kept),
            unlisted_pictures=count(Unlisted),
            outside=OUTSIDE if pictures.outside else CLIP_ART,
            outside_pictures=count(Outside) + count(ClipArt),
            sha256=hashlib.sha256(digests.encode()).hexdigest(),
        ),
        template=run.settings.template,
        seed=run.settings.seed,
        precision=encoder.precision,
        version=__version__,
        date=datetime.now(UTC).isoformat(timespec="seconds"),
    )


def _import_checks() -> dict[str, list[Question]]:
    """Import the modules of audit/checks and each application's checks.py, and group by check."""
    present = (module.name for module in pkgutil.iter_modules(checks.__path__))
    built_in = [f"{checks.__name__}.{name}" for name in dict.fromkeys([*_ORDER, *present])]
    by_check: dict[str, list[Question]] = {}
    for module in map(import_module, (*built_in, *modules_called("checks"))):
        for question in registry.QUESTIONS.values():
            if question.function.__module__ == module.__name__:
                by_check.setdefault(question.check, []).append(question)
    return by_check


def _missing_evidence(name: str, supplied: type | None) -> list[type[SuppliedEvidence]]:
    needed = registry.needs_of(ALL_CHECKS[name][0].function)
    return [kind for kind in needed if issubclass(kind, SuppliedEvidence) and kind is not supplied]


def _offered_checks(supplied: type | None = None) -> tuple[str, ...]:
    """Return the checks that can run, if evidence of this class is supplied."""
    return tuple(name for name in ALL_CHECKS if not _missing_evidence(name, supplied))


# CHECKS leaves out those that need evidence from an application.
ALL_CHECKS = _import_checks()
CHECKS = {name: ALL_CHECKS[name] for name in _offered_checks()}
