"""Build the page, and serve it."""

import os
from contextlib import suppress
from weakref import WeakKeyDictionary

import gradio as gr
from fastapi import Depends, HTTPException
from fastapi.middleware import Middleware
from fastapi.requests import HTTPConnection

from diet_core.data.limits import MEGABYTE
from diet_core.models.hardware import limit_threads_to_cpu_quota, unused_gpu_hint
from diet_core.utils.scratch import scratch_folder, stopping_cleanly

from .room.register import remove_old_classes
from .serving import endpoint
from .serving.caches import IDLE_SECONDS, SWEEP_SECONDS
from .serving.hosting import is_loopback
from .serving.lab import Lab
from .serving.routes import page_routes
from .tabs.arrival import add_arrival
from .tabs.audit import AuditTab
from .tabs.compare import CompareTab
from .tabs.draw import DrawTab
from .tabs.learn import LearnTab
from .tabs.page import Page
from .tabs.room import RoomTab
from .tabs.subspaces import SubspacesTab
from .tabs.unlearn import UnlearnTab
from .tabs.widgets import page_footer, page_header, panel, script_mounts, theme

_TABS = {
    "Unlearn": UnlearnTab,
    "Learn": LearnTab,
    "Room": RoomTab,
    "Compare": CompareTab,
    "Audit": AuditTab,
    "Subspaces": SubspacesTab,
    "Draw": DrawTab,
}

pages: WeakKeyDictionary[gr.Blocks, Page] = WeakKeyDictionary()


def build(lab: Lab | None = None) -> gr.Blocks:
    """Return the page, with its tabs and its endpoint."""
    remove_old_classes()
    # Gradio's own folder is shared with other apps, and outlives the server.
    os.environ["GRADIO_TEMP_DIR"] = str(scratch_folder() / "gradio")
    # By default Gradio tabulates its last 10,000 events after each new one, which nobody reads.
    os.environ.setdefault("GRADIO_ANALYTICS_CACHE_FREQUENCY", str(10**9))
    with gr.Blocks(
        title="DIET Lab",
        analytics_enabled=False,
        fill_width=True,
        delete_cache=(SWEEP_SECONDS, IDLE_SECONDS),
    ) as demo:
        page = pages[demo] = Page(lab or Lab())
        has_room = page.lab.hosting.has_room
        tabs = {title: tab for title, tab in _TABS.items() if has_room or tab is not RoomTab}
        if has_room:
            panel("roomBar", elem_id="room-bar")
        header = page_header([title.lower() for title in tabs])
        # Wrap, because a tab in Gradio's overflow menu lacks the id that static/places.js needs.
        with page.name("tabs", gr.Tabs(elem_id="tabs", overflow_behavior="wrap")):
            for title, tab in tabs.items():
                page.add_tab(title, tab)
        page_footer(has_room)
        add_arrival(page, header)
        page.connect()
        endpoint.add_endpoint(page.lab)
    return demo.queue(api_open=False)


def launch(demo: gr.Blocks) -> None:
    """Start serving, on GRADIO_SERVER_NAME and GRADIO_SERVER_PORT, and return."""
    page = pages[demo]
    hosting = page.lab.hosting

    async def refuse_large_bodies(request: HTTPConnection) -> None:
        """Gradio has one size limit for everyone, but a visitor behind a proxy has a lower one."""
        limit = hosting.for_request(request).upload_bytes
        if int(request.headers.get("content-length", 0)) > limit + MEGABYTE:
            raise HTTPException(413, f"That is larger than the limit of {limit // MEGABYTE} MB.")

    async def restore_scratch() -> None:
        """Gradio stores a program's files in the temporary folder, which may have been deleted."""
        with suppress(OSError):
            scratch_folder()

    routes = page_routes(page.lab, page.state, page.actions).routes
    demo.launch(
        server_name=hosting.host,
        auth=hosting.admits if hosting.password else None,
        auth_message="Type any name, and the password that you were given.",
        theme=theme(),
        max_file_size=hosting.upload_bytes,
        footer_links=["settings"],
        run_history=False,
        state_session_capacity=300,  # Gradio keeps a copy of each page, which nothing here reads
        ssr_mode=False,
        enable_monitoring=False,
        prevent_thread_lock=True,
        app_kwargs={
            "routes": [*routes, *endpoint.router.routes, *script_mounts()],
            "middleware": [Middleware(endpoint.cancellation_middleware)],
            "dependencies": [Depends(refuse_large_bodies), Depends(restore_scratch)],
        },
    )


def serve(demo: gr.Blocks) -> None:
    """Serve the page until the process is stopped."""
    limit_threads_to_cpu_quota()
    if hint := unused_gpu_hint():
        print(hint, flush=True)
    page = pages[demo]
    with stopping_cleanly():
        launch(demo)
        # After the launch, so that loading the model does not delay the page.
        page.lab.get_ready()
        if isinstance(tab := page.tabs.get("room"), RoomTab):
            tab.judge.resume()
            print(_instructor_message(demo, tab.room.key), flush=True)
        demo.block_thread()


def _instructor_message(demo: gr.Blocks, key: str) -> str:
    space = os.environ.get("SPACE_HOST", "").partition(",")[0]
    address = demo.share_url or (space and f"https://{space}") or demo.local_url or ""
    is_local = is_loopback(demo.server_name or "") and not demo.share_url
    audience = "Only this computer" if is_local else "Anyone on this computer's network"
    return (
        f"{audience} can join the class. Keep the instructor's address to yourself:\n"
        f"{address.rstrip('/')}/#key={key}"
    )
