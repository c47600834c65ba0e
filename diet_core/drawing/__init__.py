"""Drawing with the model itself: an image is optimised until its embedding matches a text's."""

# Here, so that `diet --help` can show them without importing torch.
DEFAULT_STEPS = 70  # two slow cores draw with CLIP B/32 in under 30 s, in float32
MOST_STEPS = 400
