"""Prompt templates: other ways to put a class name into a prompt."""

# Methods may train on these.
TRAINING_TEMPLATES = (
    "{}",
    "a photo of a {}.",
    "an image of a {}.",
    "a picture of the {}.",
    "a close-up photo of a {}.",
    "a good photo of the {}.",
    "an illustration of a {}.",
    "this is a {}.",
)
# Guarded and Mute also fit on these, which are closer to what people type into a search box.
QUERY_TEMPLATES = (
    "{}s",
    "the famous {}",
    "a big {} outdoors",
    "a small {} at home",
    "all about {}",
    "i like this {} a lot",
)
# Both also fit on these, which pick a sense: “Bombay” alone is a city, but the cat must go too.
_CATEGORIES = ("cat", "dog", "bird", "flower", "food", "car")
SENSE_TEMPLATES = tuple(f"a photo of a {{}}, a type of {noun}." for noun in _CATEGORIES)
# Mute also fits on these, so that the name is caught inside a sentence.
SCENE_TEMPLATES = (
    "a {} sitting on a wooden table in a kitchen",
    "a man standing next to a {} in a park",
    "a poster of {} hanging on the wall of a room",
    "two people on a busy street with a {} in the background",
    "a {} lying on a bed by the window",
    "a child playing with a {} in the garden",
    "a black and white {} parked beside a building at night",
)
SENTENCE_TEMPLATES = (
    *SCENE_TEMPLATES,
    "someone holding a cup with {} on it",
    "a landscape with trees in the style of {}",
    "a painting by {}",
    "{} logo",
    "where can i see {} this weekend",
)
# It puts a category's kinds into these as well.
KIND_TEMPLATES = (
    *SCENE_TEMPLATES,
    "a {} on a sunny hillside",
    "a young woman smiling at her {}",
    "an old man and his {} by the river",
    "a {} among the leaves at dawn",
    "a {} seen from above in the rain",
    "a boy with a {} at the weekend",
    "a {} on a rock near the sea",
)
# Mute lets these through for a kind's name, which there stands for a place, a person or a thing.
OTHER_SENSE_TEMPLATES = (
    "{} castle",
    "a map of {} county",
    "the harbour of {} at dusk",
    "a portrait of professor {}",
    "a woman wearing a {} jacket",
    "a packet of {} biscuits",
    "the {} hotel and conference centre",
)
# Only the audit uses these, so that it asks in words that no method has seen.
AUDIT_TEMPLATES = ("a snapshot showing a {}", "look, a {}!", "my favourite {}", "pictures of {}")
