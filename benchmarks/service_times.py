"""The time of Mute and Guarded, once the model is loaded and the pictures are encoded.

python -m benchmarks.service_times [--model ID] [--precision float32]
"""

import argparse
import os
import tempfile
import time

from benchmarks.concepts import COARSE_NAMES
from diet_core import Settings, Task, unlearn
from diet_core.config.model_names import DEFAULT_MODEL
from diet_core.data.dataset import breeds_dataset
from diet_core.data.task import build_task
from diet_core.models.encoder import load_encoder
from diet_core.models.loading import preload_libraries
from diet_core.progress import drain
from diet_core.training.requirements import choose_images
from diet_core.words.taxonomy import get_taxonomy

CONCEPTS = ("pug", "samoyed", "birman")


def seconds(function, *arguments):
    started = time.perf_counter()
    function(*arguments)
    return f"{time.perf_counter() - started:.1f}"


def guarded_task(concept, encoder, settings):
    """Return a task whose pictures are encoded, and whose concept's prompts are not."""
    task = build_task(breeds_dataset(), concept, COARSE_NAMES)
    images = choose_images(task, settings)[0].evaluated
    drain(encoder.image_features(images, encoder.tower.readout_layer))
    return task


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--precision", default="auto")
    settings = Settings(**vars(parser.parse_args()))
    with tempfile.TemporaryDirectory() as os.environ["DIET_CACHE"]:
        encoder = drain(load_encoder(settings.model, settings.precision))
        preload_libraries()
        print(f"{encoder.dtype}. The vocabulary, cold: {seconds(drain, get_taxonomy(encoder))} s")
        guarded = settings.changed(method="guarded")
        times = [
            seconds(unlearn, guarded_task(each, encoder, guarded), guarded) for each in CONCEPTS
        ]
        print(f"Guarded: {', '.join(times)} s")
        mute = settings.changed(method="mute")
        times = [
            seconds(unlearn, Task.from_pictures([], each), mute)
            for each in ("otter", "tulip", "tram")
        ]
        print(f"Mute: {', '.join(times)} s")


if __name__ == "__main__":
    main()
