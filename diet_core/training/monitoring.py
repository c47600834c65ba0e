"""How much to measure between epochs. Below the readout, that must not cost more than training.

Work is counted in passes of one image through the adapted blocks, so that the same seed gives
the same run on a busy machine. Training on an image is two passes: forward and backward.
"""

from diet_core.records.metadata import RunMetadata

_MOST_RETAINED = 48


def monitored_rows(metadata: RunMetadata) -> list[int]:
    """Return the test images to measure between epochs below the readout.

    They are all held-out images, and a subset of the retained ones that is spread over the classes.
    """
    retained = metadata.rows("retained")
    count = min(len(retained), _MOST_RETAINED)
    subset = [retained[place * len(retained) // count] for place in range(count)]
    return metadata.rows("heldout") + subset


def can_evaluate(epoch: int, evaluations_done: int, shots: int, images: int) -> bool:
    """Return whether training has paid for another evaluation of so many images, and one more."""
    return (evaluations_done + 2) * images + shots <= 2 * shots * epoch
