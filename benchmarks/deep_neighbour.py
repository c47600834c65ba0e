"""How long one visitor's run at depth `all` holds up the quick runs of others."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

from tests.browser.driving import running_app
from tests.page_client import PageClient

MOST_DELAY = 5
CROWDS = (1, 1, 1, 10)  # visitors who press together


def seconds_for_quick_runs(address: str, visitors: int, lambda_hyp: float) -> float:
    """Return the time until the last one is done. A new λ keeps them out of the cache of runs."""
    pages = [PageClient(address) for _ in range(visitors)]
    for place, page in enumerate(pages):
        page.choose(lambda_hyp=lambda_hyp + place / 100, brake=False)
    started = time.perf_counter()
    with ThreadPoolExecutor(visitors) as room:
        list(room.map(PageClient.make_run, pages))
    return time.perf_counter() - started


def main() -> int:
    with running_app(DIET_PUBLIC="1") as (address, _):
        seconds_for_quick_runs(address, 1, 20)  # fills the caches
        alone = [seconds_for_quick_runs(address, n, 30 + i) for i, n in enumerate(CROWDS)]
        # The longest steps there are: 48 pictures through every block, in float32.
        deep = PageClient(address)
        deep.choose(family="other", other_method="gs-lora")
        deep.choose(depth="all", precision="float32", epochs=200)
        deep.press("Unlearn")
        answers = (stage["status"] for stage in deep.follow())
        next(each for each in answers if each["text"].startswith("Training"))
        beside = []
        for turn, visitors in enumerate(CROWDS):
            time.sleep(3)
            beside.append(seconds_for_quick_runs(address, visitors, 40 + turn))
        assert next(answers)["state"] == "running"
    for visitors, first, second in zip(CROWDS, alone, beside, strict=True):
        print(f"{visitors} quick: {first:.1f} s alone, {second:.1f} s beside the deep run")
    delay = max(second - first for first, second in zip(alone, beside, strict=True))
    print(f"Held up by {delay:.1f} s at most (limit {MOST_DELAY})")
    return 0 if delay <= MOST_DELAY else 1


if __name__ == "__main__":
    sys.exit(main())
