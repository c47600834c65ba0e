"""Time a drawing's first frame and its last, on each listed model once it is loaded.

python -m benchmarks.drawing_speed --out runs/drawn-models.webp [--precision float32] [--model ID]
"""

import argparse
import time
from pathlib import Path

from PIL import Image

from diet_core.config.drawing import DrawingSettings
from diet_core.config.model_names import LISTED_MODELS
from diet_core.evaluation.drawn_removals import draw_prompt
from diet_core.models.encoder import load_encoder
from diet_core.progress import drain
from diet_core.records.sheet import Frame
from diet_core.reporting.figures.contact_sheet import contact_sheet

PROMPTS = ("a photo of a tiger", "a photo of a windmill")


def timed(prompt, settings):
    """Return the image, and the seconds to the first frame and to the last."""
    times = []

    def note(progress):
        if isinstance(progress, Frame):
            times.append(time.perf_counter() - started)

    started = time.perf_counter()
    (panel,) = drain(draw_prompt(prompt, None, settings), note).panels
    return Image.fromarray(panel.pixels), times[0], times[-1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", action="append", help="default: the four listed ones")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--out", type=Path, help="a contact sheet of the images")
    arguments = parser.parse_args()
    columns = []
    for model in arguments.model or LISTED_MODELS:
        settings = DrawingSettings(model=model, precision=arguments.precision)
        dtype = drain(load_encoder(model, arguments.precision)).dtype
        images, firsts, lasts = zip(*(timed(prompt, settings) for prompt in PROMPTS), strict=True)
        slowest = f"first frame {max(firsts):.1f} s, {settings.steps} steps {max(lasts):.1f} s"
        print(f"{model}, {dtype}: {slowest}", flush=True)
        columns.append([(image, [model]) for image in images])
    if arguments.out:
        contact_sheet(list(zip(*columns, strict=True))).save(arguments.out, quality=85)


if __name__ == "__main__":
    main()
