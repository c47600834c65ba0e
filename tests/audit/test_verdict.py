from dataclasses import replace

import numpy as np
import pytest

from diet_core.audit.verdict import judge
from diet_core.models.zero_shot import probabilities
from diet_core.records.epoch_log import Accuracy
from diet_core.records.run import DamageCheck


def naming(run, embeddings, shares):
    """The embeddings, with these shares of the shots and held-out images on the concept."""
    embeddings = embeddings.copy()
    names = run.metadata.text_embeddings
    for role, share in zip(("shot", "heldout"), shares, strict=False):
        rows = run.metadata.rows(role)
        embeddings[rows] = names[1]
        embeddings[rows[: round(share * len(rows))]] = names[0]
    return embeddings


def judged(run, before, after, **outcome):
    old, new = (naming(run, run.metadata.image_embeddings, shares) for shares in (before, after))
    return judge(
        replace(
            run,
            metadata=replace(run.metadata, accuracy=Accuracy(*before), image_embeddings=old),
            epoch_logs=(replace(run.epoch_logs[-1], accuracy=Accuracy(*after)),),
            result_if_finished=replace(run.result, image_embeddings=new, **outcome),
        )
    )


@pytest.mark.parametrize(
    ("before", "after", "warning"),
    [
        ((1, 1, 0.9), (0, 0, 0.9), None),
        ((0.1, 0, 0.9), (0, 0, 0.9), "never recognised"),
        ((1, 1, 0.9), (0, 0.6, 0.9), "Forgetting failed"),
        ((1, 1, 0.9), (0, 0, 0.5), "Other classes were damaged"),
    ],
)
def test_warnings(recording, before, after, warning):
    verdict = judged(recording, before, after)
    assert [warning in text for text in verdict.warnings] == [True] * (warning is not None)


@pytest.mark.parametrize(
    ("after", "headline"),
    [
        ((0, 0), "no longer names"),
        ((1 / 16, 0), "seldom names"),
        ((0, 1 / 16), "seldom names"),
        ((0.5, 0), "still recognises some shots"),
        ((0, 0.5), "still recognises “pug”"),
    ],
)
def test_no_longer_means_that_no_picture_is_named(recording, after, headline):
    assert headline in judged(recording, (1, 1, 0.9), (*after, 0.9)).headline


@pytest.mark.parametrize(
    ("method", "heldout", "headline"),
    [
        ("diet", 0, "too little evidence"),
        ("diet", 4, "too little evidence"),
        ("diet", 5, "no longer"),
        ("mute", 0, "no longer"),
    ],
)
def test_the_headline_needs_as_many_unseen_pictures_as_the_audit(
    recording, method, heldout, headline
):
    metadata = recording.metadata
    surplus = metadata.rows("heldout")[heldout:]
    images = tuple(
        replace(image, role="shot") if row in surplus else image
        for row, image in enumerate(metadata.images)
    )
    metadata = replace(metadata, images=images, settings=metadata.settings.changed(method=method))
    run = replace(recording, metadata=metadata)
    assert headline in judged(run, (1, 1, 0.9), (0, 0, 0.9)).headline


def test_new_pictures_that_were_hardly_known_are_too_little_evidence(recording):
    assert "too little evidence" in judged(recording, (1, 7 / 16, 0.9), (0, 0, 0.9)).headline


def test_without_kept_images_damage_is_still_checked(recording):
    verdict = judged(recording, (1, 1, None), (0, 0, None), damage_check=DamageCheck(44, 1, 0.5))
    assert "built-in sample fell from 100% to 50%" in verdict.warnings[0]
    assert "Retained accuracy is not measured" in verdict.notes[-1]


def test_probabilities_are_the_softmax_of_scaled_cosines():
    assert probabilities(np.array([[0.1, 0.2]]), 10)[0, 1] == pytest.approx(1 / (1 + np.exp(-1)))


def test_a_concept_without_pictures_is_not_called_forgotten(recording):
    # As after going on from an earlier run, with other pictures.
    metadata = recording.metadata
    earlier = metadata.class_names[1]
    verdict = judge(replace(recording, metadata=replace(metadata, num_concepts=2)))
    assert verdict.headline == "The model no longer names “pug”"
    assert f"Not measured, for want of pictures: “{earlier}”" in verdict.warnings[0]
