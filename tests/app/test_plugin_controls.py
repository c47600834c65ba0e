from pathlib import Path

from app.server import build, launch
from app.serving.hosting import Hosting
from app.serving.lab import Lab
from benchmarks.load.page_client import PageClient
from diet_core.cli.arguments import load_plugin

EXAMPLE = Path(__file__).parents[2] / "tests" / "away_method.py"


def test_a_plugin_is_offered_with_its_own_controls(tiny, registry):
    load_plugin(EXAMPLE)
    demo = build(Lab(Hosting(models=(tiny(),))))
    launch(demo)
    try:
        page = PageClient(demo.local_url)
        page.choose(family="other", other_method="away", epochs=1, **{"away-gap": 0.3})
        run = page.download(page.make_run())
    finally:
        demo.close()
    assert (run.metadata.method_title, run.settings.gap) == ("Away", 0.3)
