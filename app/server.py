"""Build the page, and serve it."""

import os
from weakref import WeakKeyDictionary

import gradio as gr
from fastapi import Depends

from diet_core.models.hardware import limit_threads_to_cpu_quota, unused_gpu_hint

from .serving.cancelling import spare_other_calls
from .serving.endpoint import add_endpoint
from .serving.lab import Lab
from .serving.ttl_cache import IDLE_SECONDS, SWEEP_SECONDS
from .tabs.address_bar import AddressBar
from .tabs.audit import AuditTab
from .tabs.compare import CompareTab
from .tabs.events import add_event_sender
from .tabs.learn import LearnTab
from .tabs.subspaces import SubspacesTab
from .tabs.unlearn import UnlearnTab
from .tabs.widgets import page_footer, page_header

_labs: WeakKeyDictionary[gr.Blocks, Lab] = WeakKeyDictionary()


def build(lab: Lab | None = None) -> gr.Blocks:
    """Return the page, with its tabs and its endpoint."""
    lab = lab or Lab()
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
            with gr.Tab("Unlearn", id="Unlearn"):
                unlearn = UnlearnTab(demo, lab)
            with gr.Tab("Learn", id="Learn") as tab:
                learn = LearnTab(tab, lab)
            with gr.Tab("Compare") as tab:
                CompareTab(tab, lab, unlearn)
            with gr.Tab("Audit") as tab:
                AuditTab(tab, lab)
            with gr.Tab("Subspaces") as tab:
                SubspacesTab(tab, lab, unlearn)
        page_footer()
        address_bar.wire(demo, tabs, unlearn, learn)
        add_endpoint(lab)
        add_event_sender(demo)
    _labs[demo] = lab
    return demo


def launch(demo: gr.Blocks) -> None:
    """Start serving, on GRADIO_SERVER_NAME and GRADIO_SERVER_PORT, and return."""
    hosting = _labs[demo].hosting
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
        app_kwargs={"dependencies": [Depends(spare_other_calls)]},
    )


def serve(demo: gr.Blocks) -> None:
    """Serve the page until the process is stopped."""
    limit_threads_to_cpu_quota()
    if hint := unused_gpu_hint():
        print(hint, flush=True)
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
        input_border_width="1px",
        input_padding="7px 10px",
        button_primary_background_fill="#1d2129",
        button_primary_background_fill_hover="#3a404b",
        button_primary_background_fill_dark="#e8eaed",
        button_primary_background_fill_hover_dark="#fff",
        button_primary_text_color_dark="#0f1115",
        button_large_padding="9px",
    )
