"""Runs with results that a test chooses, made from a recording's pictures and names."""

from dataclasses import replace

import numpy as np

from diet_core.models.zero_shot import accuracy_by_role, similarity


def planted(run, *, known=1, shots=0, heldout=0, kept=1, misnamed=0, random=None):
    """Return the run with these shares of its pictures named rightly.

    `known` is the concept's share before the edit. `misnamed` is the share of the kept classes'
    pictures that get its name after it. With `random`, which pictures those are is drawn.
    """
    metadata = run.metadata
    texts, labels = metadata.text_embeddings, metadata.labels
    wrong = labels % (len(texts) - 1) + 1  # never the concept

    def some(role, share):
        rows = np.array(metadata.rows(role), dtype=int)
        count = round(share * len(rows))
        spread = rows[np.argsort(np.arange(len(rows)) % 8, kind="stable")]  # over the classes
        return (random.permutation(rows) if random else spread)[:count]

    def named(**shares):
        given = wrong.copy()
        for role, share in shares.items():
            rows = some(role, share)
            given[rows] = labels[rows]
        return given

    before = texts[named(shot=known, heldout=known, retained=1)]
    given = named(shot=shots, heldout=heldout, retained=kept)
    given[some("retained", misnamed)] = 0
    after = texts[given]
    old, new = (
        accuracy_by_role(similarity(side, texts), metadata.images) for side in (before, after)
    )
    return replace(
        run,
        metadata=replace(metadata, accuracy=old, image_embeddings=before),
        epoch_logs=(replace(run.epoch_logs[-1], accuracy=new),),
        result_if_finished=replace(run.result, image_embeddings=after),
    )


def with_roles(run, rows, role):
    images = (
        replace(image, role=role) if row in rows else image
        for row, image in enumerate(run.metadata.images)
    )
    return replace(run, metadata=replace(run.metadata, images=tuple(images)))
