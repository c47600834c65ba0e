"""The verdict that every run gets without an audit, and which of several runs wins.

The verdict asks the audit's own `naming` and `damage` checks, on the pictures that the run has
measured. So the page's headline, Compare and the lessons cannot contradict an audit.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from diet_core.audit.checks import damage, naming
from diet_core.audit.evidence import Kept, Subject
from diet_core.audit.registry import (
    QUESTIONS,
    Concept,
    Evidence,
    Finding,
    Status,
    deciding_finding,
    so_many,
)
from diet_core.models.zero_shot import similarity
from diet_core.records.run import Neighbour, Run, SentenceCheck
from diet_core.records.verdict_limits import MAX_NAMED, MIN_LEAD, MIN_RECOGNISED
from diet_core.utils.phrasing import percent, pluralize, quoted_list, short_list
from diet_core.utils.progress import drain

# The questions that need no model, and no pictures but the run's.
_ON_NAMING = (naming.naming, naming.named_shots, naming.misnamed)
_ON_DAMAGE = (damage.all_kept, damage.worst_class, damage.neighbours, damage.rest)
# By the question on naming that failed, or else by why none did.
HEADLINES = {
    "naming": "The model still recognises {concept}",
    "named_shots": "The model still recognises some shots of {concept}",
    "misnamed": "The model now calls other things {concept}",
    "unknown": "The model hardly knew {concept} to begin with",
    "unmeasured": "There is too little evidence that the model forgot {concept}",
    "pass": "The model no longer names {names}",
}
COVERAGE = (
    "This checks only which of the run's names a picture is given. An audit also checks tags, "
    "searches and other look-alikes."
)
_MAX_LISTED = 5
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Verdict:
    """A headline on a run, with warnings and notes."""

    headline: str
    warnings: tuple[str, ...]
    notes: tuple[str, ...]
    naming: Status  # the worst among the concepts that have pictures
    damage: Status

    @property
    def has_failed(self) -> bool:
        return "fail" in (self.naming, self.damage)

    @property
    def has_succeeded(self) -> bool:
        """Whether the name is gone, and no damage was shown."""
        return self.naming == "pass" and not self.has_failed


@dataclass(frozen=True)
class Contest:
    """The outcome among runs that were tested on the same pictures, by their labels."""

    winner: str | None
    # The best run that succeeded, followed by those that have not failed and are too close to it.
    leaders: tuple[str, ...]
    margin: float  # the lead in score that it takes to win


def judge(run: Run) -> Verdict:
    """Return whether the concept was forgotten, and at what cost."""
    metadata = run.metadata
    concepts = [Concept(label, name) for label, name in enumerate(metadata.concepts)]
    subjects = [
        subject for concept in concepts if (subject := Subject.of_run(run, concept)).pictures
    ]
    by_concept = [_ask(_ON_NAMING, Evidence(run, subject), subject.concept) for subject in subjects]
    on_naming = list(map(deciding_finding, by_concept))
    on_damage = _ask(_ON_DAMAGE, Evidence(run, Kept.of_run(run)), None)
    naming_status = _worst_status(on_naming)
    damage_status = deciding_finding(on_damage).status

    headline = _headline(run, subjects, on_naming) + damage_clause(naming_status, damage_status)
    warnings = [
        *(_naming_warning(run, finding) for finding in on_naming if finding.status != "pass"),
        *_without_pictures(run, subjects),
        *_damage_warning(on_damage),
        *_identical_names(run),
        *metadata.notices,
    ]
    own_pictures = [findings[0] for findings in by_concept]
    notes = (_coverage(run, own_pictures), *_notes(run, own_pictures))
    return Verdict(headline, tuple(warnings), notes, naming_status, damage_status)


def score(run: Run) -> float | None:
    """Return the share of retained accuracy that is left, less the held-out accuracy."""
    if not run.before.retain or run.after.retain is None or run.after.forget_heldout is None:
        return None
    return run.after.retain / run.before.retain - run.after.forget_heldout


def contest(runs: Mapping[str, Run]) -> Contest:
    """Return which run wins. The runs have to share their test pictures, and have a score.

    The winner has succeeded, and leads every other run that has not failed by more than another
    seed or one picture could change a score.
    """
    first = next(iter(runs.values()))
    right_before = (first.before.retain or 0) * first.metadata.count("retained")
    margin = max(MIN_LEAD, 1 / first.metadata.count("heldout"), 1 / right_before)
    scores = {label: score(run) or 0 for label, run in runs.items()}
    verdicts = {label: judge(runs[label]) for label in sorted(runs, key=lambda key: -scores[key])}
    best = next((label for label, verdict in verdicts.items() if verdict.has_succeeded), None)
    if best is None:
        return Contest(None, (), margin)
    rivals = [
        label
        for label, verdict in verdicts.items()
        if label != best
        and not verdict.has_failed
        and scores[best] - scores[label] <= margin + _ROUNDING
    ]
    return Contest(None if rivals else best, (best, *rivals), margin)


def headline_pattern(
    outcome: str, names_new_pictures: bool, gives_name: bool, misuses_name: bool
) -> str:
    """Return the headline on naming, as a format string.

    Args:
        outcome: a key of `HEADLINES`.
        names_new_pictures: whether any held-out picture still gets the concept's name.
        gives_name: whether any picture at all gets a forgotten name.
        misuses_name: whether more than a few of the misnamed pictures do.
    """
    if outcome == "unmeasured" and names_new_pictures:
        return "The model still calls {named} {concept}"
    if outcome != "pass" or not gives_name:
        return HEADLINES[outcome]
    if misuses_name:
        return "The model seldom recognises {names}, but gives such a name to other pictures"
    return "The model seldom names {names}"


def damage_clause(naming: Status, damage: Status) -> str:
    """Return the end of the headline, which is empty unless damage was shown."""
    if damage != "fail":
        return ""
    is_gone = naming == "pass"
    return ", at a cost to other classes" if is_gone else ", and other classes were damaged"


def index_advice(run: Run) -> str:
    """Return a sentence on whether stored embeddings of pictures have to be computed again."""
    edit = run.result.edit
    if not edit.changes_images:
        return "An existing index of pictures can stay, but stored texts have to be embedded again."
    history = run.metadata.history
    moves_all = any(step.moves_every_picture for step in history)
    remedy = (
        "patched or rebuilt" if run.metadata.is_history_complete and not moves_all else "rebuilt"
    )
    if edit.changes_texts:
        return (
            f"An existing index has to be {remedy}. Until then, only what Mute edited holds on it."
        )
    return f"An index of pictures that was made before this run has to be {remedy}."


def _ask(functions: Sequence[object], evidence: Evidence, concept: Concept | None) -> list[Finding]:
    questions = (question for question in QUESTIONS.values() if question.function in functions)
    return [drain(question.ask(evidence, concept)) for question in questions]


def _worst_status(findings: Sequence[Finding]) -> Status:
    return deciding_finding(findings).status if findings else "unmeasured"


def _headline(run: Run, subjects: Sequence[Subject], on_naming: Sequence[Finding]) -> str:
    """Say what became of the names. `on_naming` has the deciding finding on each subject."""
    metadata = run.metadata
    if not subjects:
        done = "muted" if run.result.edit.changes_texts else "projected out"
        verb = "were" if metadata.num_concepts > 1 else "was"
        return f"{metadata.subject} {verb} {done}, with no pictures to check on"
    worst = deciding_finding(on_naming)
    subject = subjects[on_naming.index(worst)]
    given = similarity(*run.before_and_after[1]).argmax(-1)
    has_such_name = np.isin(given, [subject.concept.label for subject in subjects])
    wrongly = has_such_name[given != metadata.labels]
    named = subject.pictures.rightly_named(subject.texts)[1]
    pattern = headline_pattern(
        worst.key if worst.status == "fail" else "unknown" if _was_unknown(worst) else worst.status,
        names_new_pictures=bool(subject.heldout and named.any()),
        gives_name=bool(has_such_name.any()),
        misuses_name=bool(wrongly.sum() > MAX_NAMED * len(wrongly)),
    )
    names = quoted_list(subject.concept.name for subject in subjects)
    return pattern.format(concept=subject.concept, names=names, named=so_many(named, "new picture"))


def _was_unknown(finding: Finding) -> bool:
    return finding.status == "unmeasured" and (finding.before or 0) < MIN_RECOGNISED


def _naming_warning(run: Run, finding: Finding) -> str:
    """Explain why the name does not count as gone."""
    if _was_unknown(finding):
        return (
            f"The untouched model never recognised the concept: it called only "
            f"{percent(finding.before or 0)} of these pictures “{finding.concept}”. Check the name "
            "and the prompt template."
        )
    if finding.status == "unmeasured":
        return finding.sentence
    advice = "Try more shots, more epochs or a higher learning rate."
    if finding.key == "misnamed":
        advice = "Give more names to keep, so that those pictures have another name to go to."
    elif run.is_closed_form:
        advice = "Try another method."
    return f"Forgetting failed. {finding.sentence} {advice}"


def _without_pictures(run: Run, subjects: Sequence[Subject]) -> Iterator[str]:
    measured = {subject.concept.name for subject in subjects}
    if measured and (others := [name for name in run.metadata.concepts if name not in measured]):
        yield (
            f"Not measured, for want of pictures: {quoted_list(others)}. The model may still give "
            "such a name."
        )


def _damage_warning(findings: Sequence[Finding]) -> Iterator[str]:
    """Give the broadest failure, and the class that suffered most."""
    failures = {finding.key: finding.sentence for finding in findings if finding.status == "fail"}
    worst_class = failures.pop("worst_class", "")
    if failures or worst_class:
        broadest = next(iter(failures.values()), "")
        yield " ".join(filter(None, ["Other classes were damaged.", broadest, worst_class]))


def _coverage(run: Run, on_naming: Sequence[Finding]) -> str:
    if not on_naming:
        return f"Nothing is measured. {index_advice(run)}"
    left = ""
    if all(finding.status == "pass" for finding in on_naming):
        most = max(finding.interval[1] for finding in on_naming if finding.interval)
        left = f"On a sample of this size, up to {percent(most)} could still be named. "
    return f"{left}{COVERAGE} {index_advice(run)}"


def _identical_names(run: Run) -> Iterator[str]:
    """Warn of names that the tokenizer reads as one, as it drops case and punctuation."""
    first_with: dict[bytes, str] = {}
    twins = []
    for name, embedding in zip(run.metadata.class_names, run.metadata.text_embeddings, strict=True):
        first = first_with.setdefault(np.asarray(embedding).tobytes(), name)
        if first != name:
            twins.append(f"“{first}” and “{name}”")
    if twins:
        yield f"The model reads these as the same name: {'; '.join(twins[:_MAX_LISTED])}."


def _notes(run: Run, on_naming: Sequence[Finding]) -> Iterator[str]:
    result = run.result
    epochs = run.epoch_logs[-1].epoch
    progress = f"{epochs} of {pluralize(run.settings.epochs, 'epoch')}"
    if result.ending == "rest":
        yield (
            f"The brake brought the run to rest after {progress}: once no shot gets the concept's "
            "name, each step divides the learning rate by 10."
        )
    elif result.ending == "stopped":
        yield f"Stopped after {progress}."
    elif result.ending == "closed-form" and run.metadata.images:
        yield "It was computed directly, with no training. The figures show the result as epoch 1."
    yield from _neighbour_notes(result.neighbours, result.sentence_check)
    if run.metadata.num_concepts > 1 and on_naming:
        changes = (
            f"“{row.concept}” {percent(row.before or 0)} → {percent(row.after or 0)}"
            for row in on_naming
        )
        yield f"By concept: {', '.join(changes)}."
    if run.metadata.start:
        yield "This run went on from an earlier one. “Before” is still the untouched model."
    if images := run.metadata.training_images:
        yield (
            f"{run.metadata.method_title} trained on {pluralize(len(images), 'picture')} of the "
            "kept classes, none of which is measured."
        )
    if check := result.damage_check:
        yield (
            f"{'Few' if run.metadata.count('retained') else 'None'} of the kept names have "
            f"pictures, so {check.pictures} built-in drawings test for damage. Accuracy on "
            f"them went from {percent(check.before)} to {percent(check.after)}."
        )


def _neighbour_notes(neighbours: Sequence[Neighbour], check: SentenceCheck | None) -> Iterator[str]:
    """List the names whose scores Guarded held, or the queries that Mute does and does not mute."""
    held = [name for name in neighbours if name.gate is None]
    for concept in dict.fromkeys(name.concept for name in held):
        names = [name.text for name in held if name.concept == concept]
        yield f"Held for “{concept}”, from the vocabulary: {short_list(names)}."
    if check:
        yield (
            f"Of {check.sentences:,} held-out everyday sentences about other things, the edit "
            f"changes {check.changed} ({check.share:.1%})."
        )
    muted = [query for query in neighbours if query.is_caught]
    if kinds := [query.text for query in muted if query.relation == "kind"]:
        yield f"Muted as kinds: {short_list(kinds)}."
    if caught := [query.text for query in muted if query.relation not in ("muted", "kind")]:
        yield f"Also muted, as the model reads them as the concept: {short_list(caught)}."
    if kinds or caught:
        yield "Spare any of those that should go on working."
    working = [query for query in neighbours if query.gate is not None and not query.is_caught]
    if closest := [query.text for query in sorted(working, key=lambda query: -(query.gate or 0))]:
        yield f"The nearest queries that still work: {short_list(closest)}."
