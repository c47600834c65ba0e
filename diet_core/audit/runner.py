"""Every check, in the order of a report.

What a user can ask of an audit: which checks, and in which words.

What an audit was made on, so that a reviewer can tell that it is about their files.

Put a finished run through the checks.
"""

import hashlib
import pkgutil
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import import_module

from diet_core.audit import checks
from diet_core.audit.checks.wordings import OwnWordings
from diet_core.audit.evidence import (
    CLIP_ART,
    OUTSIDE,
    Classes,
    ClipArt,
    Kept,
    Outside,
    Subject,
    Unlisted,
)
from diet_core.audit.pictures import AuditPictures, Gallery, ModelPair
from diet_core.audit.registry import (
    APPENDIX_WRITERS,
    QUESTIONS,
    Appendix,
    Concept,
    Evidence,
    Finding,
    Question,
    SuppliedEvidence,
    needs_of,
)
from diet_core.audit.verdict import index_advice
from diet_core.data import limits
from diet_core.data.class_names import split_class_names
from diet_core.io.edit_files import edit_hash
from diet_core.models.cache import FeatureCache
from diet_core.models.encoder import Encoder, load_encoder
from diet_core.records.metadata import ImageRecord
from diet_core.records.run import Run
from diet_core.utils.errors import DietError, explain_out_of_memory
from diet_core.utils.paths import modules_called
from diet_core.utils.progress import Progress, Work
from diet_core.version import __version__

# Forgetting comes first, then what is harder, then harm. Any other module follows.
_FIRST = ("naming", "wordings", "kinds", "search", "linear_probe", "relearning", "damage")


# As {name}, {0}, {{ label }}, <class>, [CLASS] and %s.
_PLACEHOLDER = re.compile(r"\{+\s*\w*\s*\}+|[<\[](name|class|label|concept)[>\]]|%s", re.IGNORECASE)


def _import_checks() -> dict[str, list[Question]]:
    """Import the modules of audit/checks and each application's checks.py, and group by check."""
    found = (module.name for module in pkgutil.iter_modules(checks.__path__))
    own = [f"{checks.__name__}.{name}" for name in dict.fromkeys([*_FIRST, *found])]
    by_check: dict[str, list[Question]] = {}
    for module in map(import_module, (*own, *modules_called("checks"))):
        for question in QUESTIONS.values():
            if question.function.__module__ == module.__name__:
                by_check.setdefault(question.check, []).append(question)
    return by_check


def _missing_evidence(name: str, supplied: type | None) -> list[type[SuppliedEvidence]]:
    needed = needs_of(ALL_CHECKS[name][0].function)
    return [kind for kind in needed if issubclass(kind, SuppliedEvidence) and kind is not supplied]


def offered_checks(supplied: type | None = None) -> tuple[str, ...]:
    """Return the checks that can run, if evidence of this class is supplied."""
    return tuple(name for name in ALL_CHECKS if not _missing_evidence(name, supplied))


ALL_CHECKS = _import_checks()
CHECKS = {name: ALL_CHECKS[name] for name in offered_checks()}


def read_checks(given: Iterable[str], supplied: type | None = None) -> tuple[str, ...]:
    """Return the checks that these texts list, in the audit's order. No text means all."""
    texts = list(given)
    names = " ".join(texts).lower().replace("-", "_").replace(",", " ").split()
    offered = offered_checks(supplied)
    unknown = [name for name in names if name not in offered]
    if unknown and unknown[0] in ALL_CHECKS:
        missing = _missing_evidence(unknown[0], supplied)[0]
        raise DietError(f"The check {unknown[0]} needs {missing.description}.")
    if unknown or (texts and not names):
        problem = f"There is no check called “{unknown[0]}”" if unknown else "No check is named"
        raise DietError(f"{problem}. Choose from: {', '.join(offered)}.")
    return tuple(name for name in offered if name in (names or offered))


def read_wordings(given: Iterable[str], most: int | None = limits.WORDINGS) -> list[str]:
    """Return templates, each with one {}, and other names for the concept.

    Lines and semicolons part wordings. Commas part only names, since a template may hold one.
    """
    wordings = []
    for typed in (each.strip() for text in given for each in re.split(r"[;\n]", text)):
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
    """The model, the edit, the data and the software of an audit."""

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


def provenance_of(
    run: Run,
    encoder: Encoder,
    evidence: Evidence,
    images: Sequence[ImageRecord],
    found: AuditPictures,
) -> Provenance:
    def count(kind: type[Classes]) -> int:
        return sum(len(group.pictures) for group in evidence.gathered(kind))

    digests = "\n".join(sorted({image.digest for image in images}))
    adapter_file, adapter_sha256 = edit_hash(run.result.edit)
    return Provenance(
        method=run.settings.method,
        model=run.settings.model,
        model_revision=encoder.backbone.revision,
        model_fingerprint=encoder.backbone.fingerprint,
        adapter_file=adapter_file,
        adapter_sha256=adapter_sha256,
        data=AuditData(
            sources=tuple(dict.fromkeys([*run.metadata.sources, *found.sources])),
            concept_pictures=sum(len(each.pictures) for each in evidence.gathered(Subject)),
            kept_pictures=count(Kept),
            unlisted_pictures=count(Unlisted),
            outside=OUTSIDE if found.outside else CLIP_ART,
            outside_pictures=count(Outside) + count(ClipArt),
            sha256=hashlib.sha256(digests.encode()).hexdigest(),
        ),
        template=run.settings.template,
        seed=run.settings.seed,
        precision=encoder.precision,
        version=__version__,
        date=datetime.now(UTC).isoformat(timespec="seconds"),
    )


@dataclass(frozen=True)
class Audit:
    """The findings on a run, with what they were found on."""

    concepts: tuple[str, ...]  # those that were audited
    findings: tuple[Finding, ...]  # on each concept in turn, and then on the whole edit
    images: tuple[ImageRecord, ...]  # the rows of the findings' rankings
    image_names: tuple[str, ...]  # the class that each shows
    provenance: Provenance
    advice: str  # on what to do with stored embeddings
    offered: tuple[str, ...]  # the checks that could have been asked for
    appendices: tuple[Appendix, ...]


def audit(
    run: Run,
    pictures: AuditPictures,
    concept: int | None = None,
    wordings: Sequence[str] = (),
    checks: Sequence[str] = (),
    cache: FeatureCache | None = None,
    supplied: SuppliedEvidence | None = None,
) -> Work[Audit]:
    """Run these checks, or all, on one concept or on all. Texts are as a user types them."""
    own = OwnWordings(read_wordings(wordings))
    chosen = read_checks([*checks, "wordings"] if checks and own else checks, type(supplied))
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
        models = ModelPair(run, encoder)
        gallery = Gallery(run, models, pictures.files)
        evidence = Evidence(run, pictures, own, models, gallery, supplied)
        for done, (name, about) in enumerate(asked):
            yield Progress("Running the checks", done, len(asked))
            findings += yield from _run_check(name, evidence, about)
    names = tuple(concept.name for concept in concepts)
    appendices = tuple(write(run, evidence, names) for write in APPENDIX_WRITERS)
    return Audit(
        names,
        tuple(findings),
        tuple(gallery.records),
        tuple(gallery.names),
        provenance_of(run, encoder, evidence, gallery.records, pictures),
        " ".join(part.advice for part in appendices if part.advice) or index_advice(run),
        offered_checks(type(supplied)),
        appendices,
    )


def _run_check(name: str, evidence: Evidence, concept: Concept | None) -> Work[list[Finding]]:
    findings = []
    for question in ALL_CHECKS[name]:
        findings.append((yield from question.ask(evidence, concept)))
        if not findings[-1].applies:
            break  # its other questions would only say the same
    return findings
