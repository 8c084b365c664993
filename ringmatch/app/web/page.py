"""The page's frame and looks."""

from importlib.resources import files
from typing import Any

import gradio as gr

from ringmatch.app.web.chat_tab import chat_tab
from ringmatch.app.web.lab import Lab
from ringmatch.app.web.lab_tab import lab_tab
from ringmatch.app.web.sessions import Sessions, html


def build_page(sessions: Sessions, lab: Lab) -> gr.Blocks:
    def close(request: gr.Request) -> None:
        sessions.close(request.session_hash)

    with gr.Blocks(title="ringmatch", analytics_enabled=False, fill_width=True) as page:
        gr.HTML(html("header"), elem_id="header")
        with gr.Tab("Chat"):
            chat_tab(sessions)
        with gr.Tab("Verifier lab") as tab:
            lab_tab(tab, sessions, lab)
        page.unload(close)
    return page


def looks() -> dict[str, Any]:
    """System fonts, so that the page fetches nothing from elsewhere."""
    theme = gr.themes.Base(
        primary_hue="sky",
        neutral_hue="slate",
        font=["system-ui", "sans-serif"],
        font_mono=["ui-monospace", "monospace"],
    ).set(button_primary_background_fill="*primary_700", button_primary_text_color="white")
    return {"theme": theme, "css": files(__package__).joinpath("style.css").read_text("utf-8")}
