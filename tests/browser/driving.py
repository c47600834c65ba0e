"""Pages in Chromium that fail a test on any fault of theirs."""

from contextlib import contextmanager

from benchmarks.load.running import READY


@contextmanager
def watched_pages(chromium, address):
    """Opens pages, and fails the test on a script error or a request to another host."""
    contexts = []
    faults = []
    allowed = (address, "data:", "blob:", "file:")

    def note_other_host(request):
        if not request.url.startswith(allowed):
            faults.append(request.url)

    def open_page(url=address, ready=READY, **options):
        contexts.append(
            chromium.new_context(**{"viewport": {"width": 1440, "height": 900}} | options)
        )
        page = contexts[-1].new_page()
        page.set_default_timeout(120_000)  # the cores are shared with other tests
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("request", note_other_host)
        page.goto(url)
        page.wait_for_selector(ready)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []
