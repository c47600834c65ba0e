"""`draw`, `diet draw`, and what they say of a drawing."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image

from diet_core import DietError, Task, draw, save_run, unlearn, word_subspace
from diet_core.drawing import inversion
from diet_core.drawing.canvas import ViewEmbedder
from diet_core.drawing.experiments import Removal, draw_forgetting, draw_removals, fit_removal
from diet_core.drawing.inversion import Inversion, Target, draw_sheet
from diet_core.drawing.sheet import DrawingSettings
from diet_core.models.encoder import load_encoder
from diet_core.models.loading import load_backbone
from diet_core.utils.progress import drain
from diet_core.words.themes import Theme, in_context


def pixels(drawing):
    return np.array(drawing.image)


@pytest.fixture
def draw_quickly(tiny):
    return lambda text="a hen", **more: draw(text, **{"model": tiny(), "steps": 2} | more)


def test_the_seed_alone_fixes_the_image(draw_quickly, tiny):
    first = draw_quickly()
    torch.manual_seed(5)
    with torch.no_grad():
        assert np.array_equal(pixels(draw_quickly("  A  hen\n")), pixels(first))
    assert not np.array_equal(pixels(draw_quickly(seed=1)), pixels(first))
    assert all(weight.grad is None for weight in load_backbone(tiny()).model.parameters())


def test_the_embedding_is_the_text_without_the_subspace(draw_quickly, tiny):
    plain = draw_quickly().embedding
    nouns = word_subspace("noun", len(plain) // 2, model=tiny())
    np.testing.assert_allclose(
        draw_quickly(remove="noun").embedding, nouns.remove(plain), atol=1e-5
    )
    listed, typed = (draw_quickly(remove=phrases) for phrases in (["red", "blue"], "red, blue"))
    assert np.array_equal(listed.embedding, typed.embedding)
    assert not np.allclose(listed.embedding, plain, atol=1e-3)


def test_a_row_holds_the_images_that_are_drawn_alone_and_a_control(draw_quickly, tiny):
    settings = DrawingSettings(model=tiny(), steps=2)
    sheet = drain(draw_removals("a hen", [Removal.read(["red", "blue"])], settings))
    plain, removed, control = sheet.panels
    assert np.array_equal(plain.pixels, pixels(draw_quickly()))
    assert np.array_equal(removed.pixels, pixels(draw_quickly(remove=["red", "blue"])))
    assert control.label == "Control: 4 random directions"
    assert np.linalg.norm(control.embedding) == pytest.approx(1, abs=1e-5)


def test_the_correction_for_skin_colours_brings_no_removed_colour_back(tiny, monkeypatch):
    avoided = []

    def note(target, direction, seed):
        avoided.append(direction)
        return Inversion(target, direction, seed)

    monkeypatch.setattr(inversion, "Inversion", note)
    encoder = drain(load_encoder(tiny(), "float32"))
    colours = drain(fit_removal(Removal.read(["black", "red"]), encoder, tiny()))
    embedder = ViewEmbedder(encoder.backbone, encoder.dtype)
    embedding = drain(encoder.encode_text(["a black cat"]))[0]
    plain, black = (Target("", embedding, embedder, text) for text in ("a cat", "a black cat"))
    targets = [plain, black, black.without(colours, "")]
    drain(draw_sheet("", targets, encoder, DrawingSettings(model=tiny(), steps=1)))
    before, after = (colours.project(direction - avoided[0]).norm() for direction in avoided[1:])
    assert after < 1e-5 < 1e-3 < before


def test_a_theme_is_the_direction_that_its_phrases_add_and_not_one_of_the_things():
    draw = torch.Generator().manual_seed(0)
    things = torch.randn(200, 16, generator=draw) * (torch.arange(16) < 8)
    things[:, 15] = 6  # all texts lie in one cone
    in_context = things.clone()
    in_context[:, 8:10] = torch.randn(200, 2, generator=draw)
    theme = Theme(*(F.normalize(texts, dim=-1) for texts in (in_context, things)), num_phrases=2)
    subspace = theme.subspace()
    assert subspace.basis[8:10].square().sum() > 1.95
    assert (subspace.remove(theme.in_context) * theme.things).sum(-1).min() > 0.999


def test_every_phrase_of_a_long_theme_is_used():
    phrases = [f"phrase {number}" for number in range(700)]
    assert [text.rpartition(", ")[2] for text in in_context("mine", phrases)] == phrases
    points = F.normalize(1 + torch.randn(705, 16, generator=torch.Generator().manual_seed(0)))
    assert Theme(points[:700], points[700:], 700).subspace().basis.shape == (16, 10)


def test_a_drawing_of_too_few_steps_says_so(draw_quickly):
    assert "too few steps" in draw_quickly().verdict


@pytest.mark.parametrize("name", ["painting styles", "Painting-Styles", "painting_styles"])
def test_a_theme_is_found_however_it_is_spelt(name):
    assert "cubism" in Removal.read(name).phrases


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"text": " \n"}, "The prompt is empty"),
        ({"text": None}, "The prompt is empty"),
        ({"text": "hen " * 80}, "has 319 characters. Shorten it to 200"),
        ({"text": "a " * 99}, "too long: this model reads .* tokens"),
        ({"text": "hen\udcff"}, "bytes that are not text"),
        ({"text": 7}, "A str is needed"),
        ({"remove": "gore"}, "“gore” is not one of noun, adjective, .*artists"),
        ({"remove": "noun, adjective"}, "To remove “noun”, give that name alone"),
        ({"remove": ["artists"]}, "give that name alone"),
        ({"remove": []}, "The theme has no phrases"),
        ({"remove": 3}, "Iterable is needed"),
        ({"steps": 401}, "steps cannot be '401': .* 400"),
        ({"steps": 0}, "steps cannot be '0'"),
        ({"seed": -1}, "seed cannot be '-1'"),
    ],
)
def test_bad_input_is_named(draw_quickly, arguments, message):
    with pytest.raises(DietError, match=message):
        draw_quickly(**arguments)


@pytest.mark.parametrize("method", ["diet", "subspace", "mute"])
def test_a_run_changes_the_drawings_that_its_edit_reaches(small_task, quick, method):
    run = unlearn(small_task, quick(method=method))
    settings = DrawingSettings(model=run.settings.model, precision="float32", steps=2)
    before, after, control, _ = drain(draw_forgetting(run, 0, settings)).panels
    assert control.label == "Control: “flag”, before"
    assert not np.array_equal(before.pixels, after.pixels)
    np.testing.assert_allclose(before.embedding, run.metadata.text_embeddings[0], atol=1e-5)
    np.testing.assert_allclose(after.embedding, run.texts_after[0], atol=1e-5)


def test_a_run_from_names_alone_draws_the_chosen_one_beside_a_relative(quick):
    run = unlearn(Task.from_pictures([], ["teapot", "hen"]), quick(method="mute"))
    sheet = drain(draw_forgetting(run, 1, DrawingSettings(model=run.settings.model, steps=1)))
    assert [panel.label for panel in sheet.panels[::2]] == [
        "“hen”, before",
        "Control: “clothing”, before",
    ]


def test_the_command_writes_what_the_function_returns(diet, draw_quickly, tiny, tmp_path):
    out, saved = tmp_path / "hen.png", tmp_path / "hen.npy"
    command = ["draw", "a hen", "--model", tiny(), "--steps", 2, "--remove", "adjective"]
    outputs = ["--out", out, "--embedding", saved, "--force"]
    for seed in (0, 3):  # the second replaces the first
        assert diet(*command, "--seed", seed, *outputs) == (0, "")
    expected = draw_quickly(remove="adjective", seed=3)
    with Image.open(out) as written:
        assert np.array_equal(written, pixels(expected))
        assert "seed 3, 2 steps" in written.info["Description"]
    assert np.array_equal(np.load(saved), expected.embedding)


def test_the_command_leaves_other_files_alone(diet, tmp_path):
    Image.new("RGB", (4, 4)).save(photo := tmp_path / "photo.png")
    np.save(index := tmp_path / "index.npy", np.eye(3, dtype=np.float32))
    (cut := tmp_path / "cut.png").write_bytes(photo.read_bytes()[:20])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for other in (cut, photo):
        assert "left as it is" in diet("draw", "a hen", "--out", other)[1]
    new = tmp_path / "new.png"
    for other in (photo, index):
        assert "left as it is" in diet("draw", "hen", "--out", new, "--embedding", other)[1]
    assert "Name a .png file" in diet("draw", "a hen", "--out", tmp_path / "hen.jpg")[1]
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_run_is_drawn_as_a_row_or_into_its_report(diet, tiny_run, tmp_path):
    save_run(tiny_run, run := tmp_path / "run")
    command = ["draw", "--run", run, "--steps", 1, "--force", "--out"]
    assert diet(*command, tmp_path / "row.png") == (0, "")
    with Image.open(tmp_path / "row.png") as row:
        assert np.array_equal(row, pixels(draw(run=tiny_run, steps=1)))
    assert '"Drawings"' not in (run / "report.html").read_text("utf-8")
    assert diet(*command, run / "report.html") == (0, "")
    assert '"Drawings"' in (run / "report.html").read_text("utf-8")
    assert "and not “flag”" in diet(*command, tmp_path / "row.png", "flag")[1]
    assert "its own model" in diet(*command, tmp_path / "row.png", "--remove", "noun")[1]


@pytest.mark.real_model
def test_a_drawing_has_its_subjects_colour_and_is_not_garish():
    image = draw("a photo of a tomato", model="ViT-B-32-quickgelu/openai", steps=20).image
    red, green, blue = np.array(image)[56:168, 56:168].mean((0, 1))
    assert red > 20 + max(green, blue)
    assert np.array(image.convert("HSV"))[..., 1].mean() < 0.5 * 255
