"""The Gradio app: pick or upload a recording, and watch the model work through it."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ssm_hf.demo.examples import find_examples
from ssm_hf.demo.page import TEMPLATES, message_html, player_html, render
from ssm_hf.demo.replay import most_minutes, replay
from ssm_hf.errors import InputError, import_extra
from ssm_hf.inference.detector import Detector, ModelSource
from ssm_hf.processing.processor import Processor

MAX_UPLOAD_MB = 100
UPLOAD_LIFE_SECONDS = 600
MAX_WAITING = 32


def serve_demo(
    model: ModelSource,
    *,
    examples: Sequence[Path | str] = (),
    title: str | None = None,
    host: str | None = "127.0.0.1",
    port: int | None = None,
    wait: bool = True,
) -> Any:
    """Serve the demo of a checkpoint until Ctrl-C or, with `wait=False`, return the running `gradio.Blocks`.

    Args:
        model: A folder, a Hub id or a loaded model.
        examples: Recordings to offer, or folders of them. By default the bundled sample's, if they suit the model.
        title: By default the checkpoint's name.
        host: The address to listen on. None leaves it to GRADIO_SERVER_NAME, which a Space sets.
        port: By default the first free one from 7860.
    """
    import_extra("gradio", "demo")
    detector = Detector.from_pretrained(model)
    app = build_app(detector, find_examples(examples, detector), title or default_title(detector))
    try:
        app.launch(
            server_name=host,
            server_port=port,
            prevent_thread_lock=True,
            share=False,
            quiet=True,
            max_file_size=f"{MAX_UPLOAD_MB}mb",
            footer_links=[],
            run_history=False,
            ssr_mode=False,
        )
    except (OSError, OverflowError) as error:
        raise InputError(f"Port {port or 7860}: cannot be listened on. Choose another with --port.") from error
    if wait:
        print(f"The demo is at {app.local_url} (Ctrl-C stops it).", flush=True)
        app.block_thread()
    return app


def default_title(detector: Detector) -> str:
    """A checkpoint's name, without the folders that it lies in."""
    return Path(detector.name).resolve().name


def build_app(detector: Detector, examples: dict[str, Path], title: str) -> Any:
    gr = import_extra("gradio", "demo")
    source_fps = detector.processor.source_fps
    invitation = message_html("Pick an example, or upload a recording." if examples else "Upload a recording.")

    def play(path: Path, fps: float | None = None) -> str:
        try:
            return player_html(replay(detector, path, fps))
        except InputError as error:
            # Where the server keeps a file is no business of a visitor's.
            return message_html(str(error).replace(str(path), path.name), is_error=True)

    @functools.cache
    def play_example(name: str) -> tuple[str, None]:
        return play(examples[name]), None

    def play_upload(path: str | None, fps: float | None) -> tuple[str, None]:
        return play(Path(path), fps) if path else invitation, None

    with gr.Blocks(title="ssm-hf demo", analytics_enabled=False, delete_cache=(60, UPLOAD_LIFE_SECONDS)) as app:
        gr.HTML(render("header.html", title=title))
        with gr.Row(equal_height=True):
            example = gr.Radio(list(examples), label="Examples", visible=bool(examples), scale=2)
            upload = gr.File(label="Your own recording", height=130, scale=2)
            fps = gr.Number(source_fps, label="Its frames a second", visible=source_fps is not None, scale=0)
        gr.HTML(render("note.html", text=_upload_terms(detector.processor)))
        player = gr.HTML(
            invitation,
            css_template=(TEMPLATES / "player.css").read_text(encoding="utf-8"),
            js_on_load=(TEMPLATES / "player.js").read_text(encoding="utf-8"),
            apply_default_css=False,
        )
        # One queue for both, so that a slow answer never lands on top of a later one.
        queue = {"concurrency_id": "model", "api_visibility": "private", "trigger_mode": "always_last"}
        example.input(lambda name: play_example(name), example, [player, upload], **queue)
        gr.on([upload.upload, upload.clear, fps.submit], play_upload, [upload, fps], [player, example], **queue)
    return app.queue(max_size=MAX_WAITING)


def _upload_terms(processor: Processor) -> str:
    return (
        f"This model reads {processor.accepts}, up to {MAX_UPLOAD_MB} MB and {most_minutes(processor)} minutes. "
        f"Uploads are deleted after about {UPLOAD_LIFE_SECONDS // 60} minutes."
    )
