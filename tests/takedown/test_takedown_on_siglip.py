"""A takedown of pugs on the default model, from photos that are not in the index."""

import json
from dataclasses import replace

import numpy as np
import pytest

from diet_core import Settings, audit_run, build, patch, scan
from diet_core.data.images import picture_files
from diet_core.data.reader import ImageReader
from diet_core.models.encoder import load_encoder
from diet_core.takedown.policy import Policy, Takedown
from diet_core.takedown.rows import scan_rows, steering_vectors_of, was_patched
from diet_core.takedown.scanner import fit_scanner
from diet_core.utils.progress import drain
from tests.takedown.conftest import unit

pytestmark = pytest.mark.real_model


def test_a_policy_takes_a_breed_out_of_an_index_and_leaves_the_others(few_breeds, tmp_path):
    shots = sorted((few_breeds / "pug").iterdir())[:16]
    files = [file for file in sorted(few_breeds.glob("*/*")) if file not in shots]
    is_pug = np.array([file.parent.name == "pug" for file in files])
    model = Settings().model
    encoder = drain(load_encoder(model, "float32"))
    images = ImageReader().read_all(picture_files(files))
    _, rows = drain(encoder.encode_images(images, encoder.tower.readout_layer))

    pictures = json.dumps(list(map(str, shots)))
    policy = f"model = '{model}'\n[[concept]]\nname = 'pug'\npictures = {pictures}"
    (tmp_path / "policy.toml").write_text(policy, "utf-8")
    run = build(tmp_path / "policy.toml")
    hits = [hit.row for hit in scan(run, rows) if hit.is_hit]
    assert is_pug[hits].sum() >= 15
    assert (~is_pug[hits]).sum() <= 1

    # Under a code name, the scan goes by a name that the model knows, or says that it has none.
    coded = replace(
        run, metadata=replace(run.metadata, class_names=("zorblax", *run.metadata.retain))
    )
    policies = (Policy("", (Takedown("zorblax", also, (), ()),), (), ()) for also in ((), ("pug",)))
    scanners = [drain(fit_scanner(coded, encoder, policy)) for policy in policies]
    assert [scanner.is_unknown.tolist() for scanner in scanners] == [[True], [False]]
    for scanner in scanners:
        assert (scan_rows(scanner, rows[is_pug]).values >= 0).sum() >= 15

    patched, steering = patch(run, rows), steering_vectors_of(run)
    assert np.flatnonzero((patched != rows).any(1)).tolist() == sorted(hits)
    assert np.flatnonzero(was_patched(steering, patched)).tolist() == sorted(hits)
    assert (patch(run, patched) == patched).all()  # and moved rows pass for the model's own
    prompt, target_score = steering.prompts[0], steering.target_scores[0]
    assert np.median(patched[is_pug] @ prompt) < np.median(rows[~is_pug] @ prompt)

    (description,) = drain(encoder.encode_text(["small wrinkled dog with a flat face"])).numpy()
    old, new = (is_pug[np.argsort(-index @ description)[:8]].sum() for index in (rows, patched))
    assert old >= 6 and new <= old / 2

    # Other breeds that happen to have a patched row's score are not taken for pugs.
    others = rows[~is_pug]
    level = target_score * prompt + (1 - target_score**2) ** 0.5 * unit(
        others - np.outer(others @ prompt, prompt)
    )
    assert not was_patched(steering, level).any()

    np.save(index := tmp_path / "index.npy", rows)
    assert {check.status for check in audit_run(run, index=index, checks="must_fail").checks} == {
        "pass"
    }
