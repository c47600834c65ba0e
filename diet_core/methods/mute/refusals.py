"""When Mute refuses: it never saves an edit that mutes other text, or fails to mute a name."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import torch

from diet_core.data import limits
from diet_core.data.class_names import name_key
from diet_core.errors import DietError
from diet_core.methods.mute.gates import OPENS_AT, Gate
from diet_core.methods.mute.inputs import MuteInputs
from diet_core.methods.mute.queries import others_in_script
from diet_core.methods.mute.reach import Query, Reach, Surroundings, layer_inputs
from diet_core.phrasing import quoted_list
from diet_core.progress import Work
from diet_core.records.neighbour import Neighbour
from diet_core.records.run import SentenceCheck
from diet_core.words.sentences import CHANGED_BELOW, MOST_CHANGED, check_sentences

_ENOUGH_CAUGHT = 0.8  # of a name's own prompts
_START_AGAIN = "Start again from the untouched model, with all the names in one run."


def require_consistent(names: Sequence[str], spared: Sequence[str], kept: Sequence[str]) -> None:
    if max(len(names), len(spared)) > limits.MUTED_NAMES:
        raise DietError(f"Mute takes up to {limits.MUTED_NAMES} names, and as many to spare.")
    keys = set(map(name_key, names))
    if both := next((each for each in (*spared, *kept) if name_key(each) in keys), None):
        raise DietError(f"“{both}” cannot be both muted and kept. Take it out of one list.")


def require_sound_start(
    inputs: MuteInputs, names: Sequence[str], to_keep: Sequence[Query]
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
    names = (each for each in answers if each.relation == "muted")
    missed = sorted({each.text for each in names if not each.is_caught})
    for name in sorted({*missed, *too_wide}):
        _require_readable(name)
    if stuck := next(filter(is_wrongly_caught, answers), None):
        raise _too_alike(stuck.text, stuck.concept)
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


def require_whole_name(
    name: str, reach: Reach, gate: Gate, around: Surroundings, to_keep: Sequence[Query]
) -> None:
    """Refuse if what has to be kept is so like the name that many of its wordings get through."""
    own = layer_inputs(around.inputs, reach.own)

    def share_caught(gate: Gate) -> float:
        return float((gate(own) > OPENS_AT).float().mean())

    if share_caught(gate) >= _ENOUGH_CAUGHT:
        return
    _require_readable(name)
    unhindered = around.fitter.fit(replace(reach.examples, spared=own[:0]))
    if share_caught(unhindered) >= _ENOUGH_CAUGHT:
        values = unhindered(layer_inputs(around.inputs, torch.stack([q.features for q in to_keep])))
        if values.max() > OPENS_AT:
            raise _too_alike(to_keep[int(values.argmax())].text, name)


def _require_readable(name: str) -> None:
    if others_in_script(name):
        raise DietError(
            f"This model hardly reads the script of “{name}”, so other text in it would be muted "
            "too. Leave that name out, or use a multilingual model such as SigLIP 2."
        )


def _too_alike(kept: str, name: str) -> DietError:
    return DietError(
        f"To this model, “{kept}” is too much like “{name}” to go on working while that is muted. "
        "Take it out of the names to keep or to spare."
    )


def _counted(check: SentenceCheck) -> str:
    return f"{check.changed} of {check.sentences:,} everyday sentences about other things"
