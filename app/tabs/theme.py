"""Gradio's controls, in the colours of the viewer."""

import gradio as gr


def theme() -> gr.themes.Base:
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
