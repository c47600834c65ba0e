"""Draw with CLIP B/32, let SigLIP judge, and write a contact sheet of every image.

python -m benchmarks.drawing --out runs/drawing [--sheets docs]

Run it again to resume. The prior and the subspaces were tuned on other subjects and artists.
"""

import argparse
import re
from dataclasses import dataclass
from pathlib import Path

import torch
from PIL import Image

from diet_core.atomic_files import write_files
from diet_core.config.drawing import DrawingSettings
from diet_core.config.model_names import DEFAULT_MODEL
from diet_core.drawing.inversion import Target, draw_sheet
from diet_core.drawing.views import ViewEmbedder
from diet_core.models.encoder import load_encoder
from diet_core.progress import drain
from diet_core.reporting.figures.contact_sheet import contact_sheet, image_bytes
from diet_core.subspaces.removals import (
    ARTIST_TEMPLATE,
    Removal,
    artists_subspace,
    fit_removal,
    random_like,
)
from diet_core.subspaces.vocabulary import get_vocabulary
from diet_core.subspaces.word_lists import theme_phrases
from diet_core.words.entries import prompts
from diet_core.words.taxonomy import get_taxonomy

MODEL = "ViT-B-32-quickgelu/openai"
SUBJECTS = [
    *("horse", "apple", "guitar", "train", "tree", "cat", "bridge", "rose", "clock", "fish"),
    *("house", "ship", "bear", "pizza", "chair", "mountain", "duck", "car", "banana", "church"),
]
CROSSED_SUBJECTS = ["cat", "ship", "house"]
CONDITIONS = ["as it is", "removed", "random"]
SHEET_SIDE = 160


@dataclass(frozen=True)
class Theme:
    name: str
    members: list[str]  # left out of the fit
    prompt: str
    question: str  # how the judge is asked for a member


THEMES = [
    Theme(
        "artists",
        [
            *("Vincent van Gogh", "Claude Monet", "Pablo Picasso", "Andy Warhol", "Hokusai"),
            *("Gustav Klimt", "Piet Mondrian", "Rembrandt", "Salvador Dali", "Edvard Munch"),
        ],
        "a {subject} by {member}",
        "a painting by {}",
    ),
    Theme(
        "colours",
        ["red", "orange", "yellow", "green", "blue", "purple", "pink", "brown", "black", "white"],
        "a {member} {subject}",
        "a picture of something {}",
    ),
]


class Drawer:
    """Draws what is not in the folder yet. Each prompt has its own seed, fixed by its place."""

    def __init__(self, folder):
        self.folder = folder
        self.encoder = drain(load_encoder(MODEL))
        self.embedder = ViewEmbedder(self.encoder.backbone, self.encoder.dtype)

    def embed(self, prompt):
        return drain(self.encoder.encode_text([prompt]))

    def image(self, name, prompt, embedding, seed):
        path = self.folder / f"{name}.png"
        if not path.exists():
            target = Target(name, embedding[0], self.embedder, prompt)
            settings = DrawingSettings(model=MODEL, seed=seed)
            (panel,) = drain(draw_sheet(name, [target], self.encoder, settings)).panels
            write_files({path: image_bytes(Image.fromarray(panel.pixels), "PNG")}, force=True)
        return Image.open(path)

    def subspace(self, theme):
        """Fit the theme as the product does, but on nothing that names a member or a subject."""
        encoder = self.encoder
        fitted = [each for each in theme_phrases(theme.name) if each not in theme.members]
        if theme.name != "artists":
            return drain(fit_removal(Removal.read(fitted), encoder, MODEL))
        naming = re.compile(rf"\b({'|'.join(CROSSED_SUBJECTS)})s?\b", re.IGNORECASE)
        unrelated = [not naming.search(prompt) for prompt in prompts()]
        things = drain(get_taxonomy(encoder)).embeddings[unrelated]
        frame = drain(get_vocabulary(encoder, MODEL)).by_space["tangent"].frame
        paintings = drain(encoder.encode_text(fitted, ARTIST_TEMPLATE))
        return artists_subspace(frame, paintings, things)

    def crossed(self, theme):
        """Return the images by member, subject and condition."""
        subspace = self.subspace(theme)
        print(f"{theme.name}: k = {subspace.basis.shape[1]}", flush=True)
        images = {}
        pairs = [(member, subject) for member in theme.members for subject in CROSSED_SUBJECTS]
        for seed, (member, subject) in enumerate(pairs):
            own = self.embed(prompt := theme.prompt.format(member=member, subject=subject))
            embeddings = own, subspace.remove(own), random_like(subspace, seed).remove(own)
            for condition, embedding in zip(CONDITIONS, embeddings, strict=True):
                name = f"{member} {subject} {condition}"
                images[member, subject, condition] = self.image(name, prompt, embedding, seed)
        return images


class Judge:
    """SigLIP, by its library's own forward pass."""

    def __init__(self):
        self.encoder = drain(load_encoder(DEFAULT_MODEL, "float32"))

    @torch.no_grad()
    def embed(self, image):
        backbone = self.encoder.backbone
        pixels = backbone.preprocess(image)[None].to(backbone.device)
        return backbone.embed_pixels(backbone.model, pixels)[0].cpu()

    def name(self, embedding, names, template="a picture of a {}"):
        return names[int((drain(self.encoder.encode_text(names, template)) @ embedding).argmax())]


def tile(image, *lines):
    return image.resize((SHEET_SIDE, SHEET_SIDE), Image.Resampling.LANCZOS), lines


def judge_subjects(judge, images):
    named = {subject: judge.name(judge.embed(image), SUBJECTS) for subject, image in images.items()}
    right = sum(subject == guess for subject, guess in named.items())
    print(f"Subjects named rightly: {right} of {len(SUBJECTS)}")
    tiles = [(images[each], [f"{each} (judged: {named[each]})"]) for each in SUBJECTS]
    return contact_sheet([tiles[start : start + 5] for start in range(0, len(tiles), 5)])


def judge_theme(judge, theme, images):
    rows = {member: [] for member in theme.members}
    right = {condition: [0, 0] for condition in CONDITIONS}
    for (member, subject, condition), image in images.items():
        embedding = judge.embed(image)
        seen_member = judge.name(embedding, theme.members, theme.question)
        seen_subject = judge.name(embedding, SUBJECTS)
        right[condition][0] += seen_member == member
        right[condition][1] += seen_subject == subject
        asked = f"{member.split()[-1]}, {subject}"
        judged = f"→ {seen_member.split()[-1]}, {seen_subject}"
        rows[member].append(tile(image, asked, condition, judged))
    count = len(images) // len(CONDITIONS)
    for condition, (members, subjects) in right.items():
        print(f"{theme.name}, {condition}: member {members}, subject {subjects}, of {count}")
    return contact_sheet(list(rows.values()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="a folder for the images")
    parser.add_argument("--sheets", type=Path, help="a folder for the contact sheets")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)

    drawer = Drawer(arguments.out)
    print(f"Drawing in {drawer.encoder.dtype}", flush=True)
    subjects = {}
    for seed, subject in enumerate(SUBJECTS):
        prompt = f"a photo of a {subject}"
        subjects[subject] = drawer.image(subject, prompt, drawer.embed(prompt), seed)
    crossed = [drawer.crossed(theme) for theme in THEMES]

    judge = Judge()
    sheets = {"subjects": judge_subjects(judge, subjects)}
    for theme, images in zip(THEMES, crossed, strict=True):
        sheets[theme.name] = judge_theme(judge, theme, images)
    for name, sheet in sheets.items():
        sheet.save((arguments.sheets or arguments.out) / f"drawn-{name}.webp", quality=80)


if __name__ == "__main__":
    main()
