"""Build the page, and serve it."""

import os
from weakref import WeakKeyDictionary

import gradio as gr
from fastapi import Depends, HTTPException
from fastapi.requests import HTTPConnection

from diet_core.data.limits import MEGABYTE
from diet_core.models.hardware import limit_threads_to_cpu_quota, unused_gpu_hint
from diet_core.scratch import scratch_folder, stopping_cleanly

from .serving.browser_api import BrowserApi
from .serving.cancelling import spare_other_calls
from .serving.endpoint import add_endpoint
from .serving.lab import Lab
from .serving.ttl_cache import IDLE_SECONDS, SWEEP_SECONDS
from .tabs.address_bar import AddressBar
from .tabs.audit import AuditTab
from .tabs.compare import CompareTab
from .tabs.draw import DrawTab
from .tabs.events import add_connection
from .tabs.form_memory import FormMemory
from .tabs.learn import LearnTab
from .tabs.subspaces import SubspacesTab
from .tabs.unlearn import UnlearnTab
from .tabs.widgets import page_footer, page_header

_labs: WeakKeyDictionary[gr.Blocks, Lab] = WeakKeyDictionary()


def build(lab: Lab | None = None) -> gr.Blocks:
    """Return the page, with its tabs and its endpoint."""
    lab = lab or Lab()
    # Gradio's own folder is shared with other apps, and outlives the server.
    os.environ["GRADIO_TEMP_DIR"] = str(scratch_folder() / "gradio")
    # Or Gradio would tabulate its last 10,000 events after each new one, with nobody to read it.
    os.environ.setdefault("GRADIO_ANALYTICS_CACHE_FREQUENCY", str(10**9))
    with gr.Blocks(
        title="DIET Lab",
        analytics_enabled=False,
        fill_width=True,
        delete_cache=(SWEEP_SECONDS, IDLE_SECONDS),
    ) as demo:
        page_header()
        address_bar = AddressBar(lab)
        with gr.Tabs(elem_id="tabs") as tabs:
            with address_bar.tab("Unlearn"):
                unlearn = UnlearnTab(demo, lab)
            with address_bar.tab("Learn") as tab:
                learn = LearnTab(tab, lab)
            with address_bar.tab("Compare") as tab:
                compare = CompareTab(tab, lab, unlearn)
            with address_bar.tab("Audit"):
                audit = AuditTab(lab)
            with address_bar.tab("Subspaces") as tab:
                subspaces = SubspacesTab(tab, lab, unlearn)
            with address_bar.tab("Draw") as tab:
                draw = DrawTab(tab, lab, unlearn)
        page_footer()
        memory = FormMemory([unlearn.task, unlearn.settings, compare, audit, subspaces, draw])
        address_bar.wire(tabs, unlearn, learn, memory)
        add_endpoint(lab)
        add_connection(demo, BrowserApi(lab).calls)
    _labs[demo] = lab
    return demo


def launch(demo: gr.Blocks) -> None:
    """Start serving, on GRADIO_SERVER_NAME and GRADIO_SERVER_PORT, and return."""
    hosting = _labs[demo].hosting

    async def refuse_large_bodies(request: HTTPConnection) -> None:
        """Gradio has one limit for all, and a visitor behind a proxy has a lower one."""
        most = hosting.for_request(request).upload_bytes
        if int(request.headers.get("content-length", 0)) > most + MEGABYTE:
            raise HTTPException(413, f"That is larger than the limit of {most // MEGABYTE} MB.")

    demo.launch(
        auth=hosting.admits if hosting.password else None,
        auth_message="Type any name, and the password that you were given.",
        theme=_theme(),
        max_file_size=hosting.upload_bytes,
        footer_links=["settings"],
        run_history=False,
        ssr_mode=False,
        enable_monitoring=False,
        prevent_thread_lock=True,
        app_kwargs={"dependencies": [Depends(spare_other_calls), Depends(refuse_large_bodies)]},
    )


def serve(demo: gr.Blocks) -> None:
    """Serve the page until the process is stopped."""
    limit_threads_to_cpu_quota()
    if hint := unused_gpu_hint():
        print(hint, flush=True)
    with stopping_cleanly():
        launch(demo)
        # Only now, so that loading the model does not hold the page up.
        _labs[demo].get_ready()
        demo.block_thread()


def _theme() -> gr.themes.Base:
    # System fonts: Gradio's own would be fetched from another host.
    return gr.themes.Base(
        primary_hue="slate",
        neutral_hue="gray",
        font=["Inter", "system-ui", "sans-serif"],
        font_mono=["ui-monospace", "monospace"],
        spacing_size="sm",
    ).set(
        body_background_fill="#fff",
        body_background_fill_dark="#0f1115",
        block_background_fill="transparent",
        block_background_fill_dark="transparent",
        block_border_width="0px",
        block_padding="0px",
        form_gap_width="10px",
        layout_gap="8px",
        input_placeholder_color="#6b7280",
        input_placeholder_color_dark="#aab0ba",
        body_text_color_subdued="#565c66",
        body_text_color_subdued_dark="#aab0ba",
        input_border_width="1px",
        input_padding="7px 10px",
        button_primary_background_fill="#1d2129",
        button_primary_background_fill_hover="#3a404b",
        button_primary_background_fill_dark="#e8eaed",
        button_primary_background_fill_hover_dark="#fff",
        button_primary_text_color_dark="#0f1115",
        button_large_padding="6px",
    )
