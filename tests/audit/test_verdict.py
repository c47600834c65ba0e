from dataclasses import replace

import numpy as np
import pytest

from diet_core.audit.verdict import contest, judge
from diet_core.models.zero_shot import probabilities
from diet_core.records.run import DamageCheck
from tests.planted_runs import planted, with_roles


@pytest.mark.parametrize(
    ("results", "headline", "warning"),
    [
        ({}, "The model no longer names “pug”", None),
        ({"known": 0.4}, "hardly knew “pug”", "never recognised"),
        ({"heldout": 3 / 16}, "still recognises “pug”", "Forgetting failed"),
        ({"heldout": 1 / 16}, "still calls 1 of 16 new pictures “pug”", "past the limit"),
        ({"shots": 1 / 16}, "seldom names “pug”", None),
        ({"shots": 0.5}, "still recognises some shots", "calls 8 of 16 shots"),
        ({"kept": 0.5}, "no longer names “pug”, at a cost", "Other classes were damaged"),
    ],
)
def test_the_headline_and_its_warning(recording, results, headline, warning):
    verdict = judge(planted(recording, **results))
    assert headline in verdict.headline
    assert [warning in text for text in verdict.warnings] == [True] * (warning is not None)


@pytest.mark.parametrize(
    ("method", "heldout", "headline", "reason"),
    [
        ("diet", 0, "too little evidence", "All its pictures were trained on"),
        ("diet", 4, "too little evidence", "at least 5 pictures"),
        ("diet", 5, "no longer", "up to 52% could still be named"),
        ("mute", 0, "no longer", "up to 11% could still be named"),
    ],
)
def test_few_unseen_pictures_are_named_as_the_reason(recording, method, heldout, headline, reason):
    run = with_roles(recording, recording.metadata.rows("heldout")[heldout:], "shot")
    metadata = replace(run.metadata, settings=run.settings.changed(method=method))
    verdict = judge(planted(replace(run, metadata=metadata)))
    assert headline in verdict.headline
    assert reason in (*verdict.warnings, *verdict.notes)[0]


@pytest.mark.parametrize("heldout", [0, 16])
def test_wrecking_the_stand_in_classes_changes_any_headline(recording, heldout):
    run = planted(with_roles(recording, recording.metadata.rows("heldout")[heldout:], "shot"))
    metadata = run.metadata
    loose = replace(
        metadata, images=metadata.images[:32], image_embeddings=metadata.image_embeddings[:32]
    )

    def verdict(after):
        embeddings = run.result.image_embeddings[:32]
        result = replace(
            run.result, image_embeddings=embeddings, damage_check=DamageCheck(44, 43 / 44, after)
        )
        return judge(replace(run, metadata=loose, result_if_finished=result))

    harmless, wrecked = verdict(42 / 44), verdict(10 / 44)
    assert ("other classes" in harmless.headline, "other classes" in wrecked.headline) == (
        False,
        True,
    )
    assert "10 of 44 pictures are named rightly, and 43 were before" in wrecked.warnings[-1]


def test_a_name_that_goes_to_an_earlier_concepts_pictures_is_not_gone(recording):
    run = planted(recording)
    metadata, embeddings = run.metadata, run.result.image_embeddings.copy()
    earlier = metadata.rows("retained", 1)
    embeddings[earlier] = metadata.text_embeddings[0]
    run = replace(
        run,
        metadata=replace(metadata, num_concepts=2),
        result_if_finished=replace(run.result, image_embeddings=embeddings),
    )
    verdict = judge(with_roles(run, earlier, "heldout"))
    assert (verdict.headline, verdict.naming) == ("The model now calls other things “pug”", "fail")
    assert f"8 of 8 pictures of “{metadata.class_names[1]}” “pug”" in verdict.warnings[0]


def test_close_scores_do_not_chain_into_one_tie(recording):
    # Each is within the margin of the next, and the first is far from the last.
    runs = {f"{kept}": planted(recording, kept=kept) for kept in (1, 0.96, 0.86, 0.76)}
    assert (contest(runs).winner, contest(runs).leaders) == (None, ("1", "0.96"))
    del runs["0.96"]
    assert contest(runs).winner == "1"
    del runs["1"]
    assert (contest(runs).winner, contest(runs).leaders) == (None, ())


def test_probabilities_are_the_softmax_of_scaled_cosines():
    assert probabilities(np.array([[0.1, 0.2]]), 10)[0, 1] == pytest.approx(1 / (1 + np.exp(-1)))


def test_a_concept_without_pictures_is_not_called_forgotten(recording):
    # As after going on from an earlier run, with other pictures.
    metadata = recording.metadata
    earlier = metadata.class_names[1]
    verdict = judge(replace(recording, metadata=replace(metadata, num_concepts=2)))
    assert verdict.headline == "The model no longer names “pug”"
    assert f"Not measured, for want of pictures: “{earlier}”" in verdict.warnings[0]
