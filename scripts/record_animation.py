"""Make docs/page.gif, the README's animation, from the default run in a browser."""

import io
from pathlib import Path

from PIL import Image

from benchmarks.load.running import running_app, running_chromium

FILE = Path(__file__).parents[1] / "docs" / "page.gif"
WIDTH = 1080
FRAMES_AN_EPOCH = 4
FRAME_MS = 130
PAUSE_MS = 2000
SETTLING_MS = 400
SCRUB = "(slider, epoch) => { slider.value = epoch; slider.dispatchEvent(new Event('input')); }"


def main() -> None:
    frames = []
    with running_app() as (address, _), running_chromium() as chromium:
        page = chromium.new_page(viewport={"width": 1280, "height": 720})
        page.set_default_timeout(300_000)
        page.goto(address)
        page.wait_for_selector("#status:text('Recording')")
        page.get_by_role("button", name="Unlearn", exact=True).click()
        page.wait_for_selector("#status:text('Finished')")
        page.mouse.move(0, 0)  # so that no control looks chosen
        page.wait_for_timeout(SETTLING_MS)
        scrubber = page.get_by_label("Epoch shown")
        scrubber.evaluate("(slider) => (slider.step = 'any')")
        for frame in range(FRAMES_AN_EPOCH * int(scrubber.get_attribute("max") or 0) + 1):
            scrubber.evaluate(SCRUB, frame / FRAMES_AN_EPOCH)
            page.wait_for_timeout(SETTLING_MS)
            image = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
            frames.append(image.resize((WIDTH, WIDTH * 9 // 16), Image.Resampling.LANCZOS))
    # One palette, so that a frame stores only what has changed. The last frame is the poster.
    palette = frames[-1].quantize(255, Image.Quantize.FASTOCTREE)
    *playing, last = (image.quantize(palette=palette, dither=Image.Dither.NONE) for image in frames)
    durations = [PAUSE_MS, *[FRAME_MS] * len(playing)]
    last.save(FILE, save_all=True, append_images=playing, duration=durations, loop=0)


if __name__ == "__main__":
    main()
