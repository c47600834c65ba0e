"""When Mute refuses: it never saves an edit that mutes other text, or fails to mute a name."""

from collections.abc import Collection, Sequence

import torch

from diet_core.data import limits
from diet_core.data.class_names import name_key
from diet_core.errors import DietError
from diet_core.methods.base import TextInputs
from diet_core.methods.mute.queries import others_in_script
from diet_core.methods.mute.reach import Query
from diet_core.progress import Work
from diet_core.records.metadata import quoted_list
from diet_core.records.neighbour import Neighbour
from diet_core.records.run import SentenceCheck
from diet_core.words.sentences import CHANGED_BELOW, MOST_CHANGED, check_sentences

_START_AGAIN = "Start again from the untouched model, with all the names in one run."


def require_consistent(names: Sequence[str], spared: Sequence[str], kept: Sequence[str]) -> None:
    if max(len(names), len(spared)) > limits.MUTED_NAMES:
        raise DietError(f"Mute takes up to {limits.MUTED_NAMES} names, and as many to spare.")
    keys = set(map(name_key, names))
    if both := next((each for each in (*spared, *kept) if name_key(each) in keys), None):
        raise DietError(f"“{both}” cannot be both muted and kept. Take it out of one list.")


def require_sound_start(
    inputs: TextInputs, names: Sequence[str], to_keep: Sequence[Query]
) -> Work[None]:
    """Refuse to go on from an edit that has already muted what this one has to leave alone."""
    if inputs.backbone is inputs.encoder.backbone:
        return
    features = torch.stack([query.features for query in to_keep])
    models = (inputs.encoder.backbone, inputs.backbone)
    before, after = (model.embed_text_features(features) for model in models)
    (rows,) = ((before * after).sum(-1) < CHANGED_BELOW).nonzero(as_tuple=True)
    if lost := [to_keep[row].text for row in rows]:
        raise DietError(
            f"The earlier run muted {quoted_list(lost)}, and a later run cannot undo that. "
            f"{_START_AGAIN}"
        )
    forgotten = [*names, *inputs.earlier_names]
    check, _ = yield from check_sentences(inputs.encoder, inputs.backbone, forgotten)
    if check.share > MOST_CHANGED:
        raise DietError(f"The earlier run changes {_counted(check)}. {_START_AGAIN}")


def is_wrongly_caught(answer: Neighbour) -> bool:
    return answer.is_caught and answer.relation in ("spared", "kept", "other script")


def require_done_as_asked(
    answers: Sequence[Neighbour], check: SentenceCheck, too_wide: Collection[str]
) -> None:
    """Refuse the edit if a name gets through, or if the gates of `too_wide` catch other text."""
    missed = [each.text for each in answers if each.relation == "muted" and not each.is_caught]
    if unread := [name for name in sorted({*missed, *too_wide}) if others_in_script(name)]:
        raise DietError(
            f"This model hardly reads the script of {quoted_list(unread)}, so other text in it "
            "would be muted too. Leave that name out, or use a multilingual model such as SigLIP 2."
        )
    if stuck := [each for each in answers if is_wrongly_caught(each)]:
        raise DietError(
            f"To this model, {quoted_list([each.text for each in stuck])} is too much like "
            f"“{stuck[0].concept}” to be kept while that is muted. Take it out of the names to "
            "keep or to spare."
        )
    if too_wide:
        raise DietError(
            f"Muting {quoted_list(sorted(too_wide))} would change {_counted(check)}, and the "
            f"limit is {MOST_CHANGED:.1%}. Choose a narrower name, or fewer names."
        )
    if missed:
        raise DietError(
            f"{quoted_list(missed)} cannot be muted: to this model, it is too much like a name to "
            "keep, a spared query or everyday text. Keep fewer names, or choose another spelling."
        )


def _counted(check: SentenceCheck) -> str:
    return f"{check.changed} of {check.sentences:,} everyday sentences about other things"
