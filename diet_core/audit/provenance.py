"""What an audit was made on, so that a reviewer can tell that it is about their files."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from diet_core.audit.evidence import Evidence
from diet_core.audit.gathering import AuditPictures
from diet_core.audit.groups import (
    CLIP_ART,
    OUTSIDE,
    Classes,
    ClipArt,
    Kept,
    Outside,
    Subject,
    Unlisted,
)
from diet_core.audit.index_searches import IndexRecord, IndexSearches
from diet_core.io.edit_files import edit_hash
from diet_core.models.encoder import Encoder
from diet_core.records.metadata import ImageRecord
from diet_core.records.run import Run
from diet_core.version import __version__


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
    policy_sha256: str | None
    index: IndexRecord | None


def provenance_of(
    run: Run,
    encoder: Encoder,
    evidence: Evidence,
    images: Sequence[ImageRecord],
    found: AuditPictures,
    index: IndexSearches | None,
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
        policy_sha256=run.policy.sha256 if run.policy else None,
        index=index.record if index else None,
    )
