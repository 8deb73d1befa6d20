"""The Gradio app: pick or upload a recording, and watch the model work through it."""

import functools
import json
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ssm_hf.demo.examples import find_examples
from ssm_hf.demo.page import TEMPLATES, message_html, player_script, render
from ssm_hf.demo.replay import most_minutes
from ssm_hf.demo.visitors import UPLOAD_LIFE_SECONDS, upload_html, wanted
from ssm_hf.errors import InputError, import_extra
from ssm_hf.inference.detector import Detector, ModelSource
from ssm_hf.processing.processor import Processor

MAX_UPLOAD_MB = 100
MAX_WAITING = 32
_UNCHANGED = json.dumps({"__type__": "update"})

# By each example's name, what gives its player.
Examples = Mapping[str, Callable[[], str]]


def serve_demo(
    model: ModelSource,
    *,
    examples: Sequence[Path | str] = (),
    title: str | None = None,
    revision: str | None = None,
    device: str | None = None,
    host: str | None = "127.0.0.1",
    port: int | None = None,
    wait: bool = True,
) -> Any:
    """Serve the demo of a checkpoint until Ctrl-C or, with `wait=False`, return the running `gradio.Blocks`.

    Args:
        model: A folder, a Hub id or a loaded model.
        examples: Recordings to offer, or folders of them. By default the bundled sample's, if they suit the model.
        title: By default the checkpoint's name.
        revision: The branch, tag or commit of a Hub id.
        device: Where to run. By default a GPU if there is one.
        host: The address to listen on. None leaves it to GRADIO_SERVER_NAME.
        port: By default the first free one from 7860.
    """
    import_extra("gradio", "demo")
    detector = Detector.from_pretrained(model, revision=revision, device=device)
    players = {
        name: functools.cache(functools.partial(upload_html, detector, path))
        for name, path in find_examples(examples, detector).items()
    }
    return launch(build_app(detector, players, title or default_title(detector)), host, port, wait)


def launch(app: Any, host: str | None, port: int | None, wait: bool) -> Any:
    themes = import_extra("gradio", "demo").themes
    # Gradio's file of the usual weight, 600, lacks most letters.
    font = themes.LocalFont("Source Sans Pro", weights=(400, 700))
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
            theme=themes.Default(font=[font, "sans-serif"]),
        )
    except (OSError, OverflowError) as error:
        raise InputError(f"Port {port or 7860}: cannot be listened on. Choose another with --port.") from error
    app.server_app.uploaded_file_dir = _folder_that_ends_with(app, app.server_app.uploaded_file_dir)
    if wait:
        print(f"The demo is at {app.local_url} (Ctrl-C stops it).", flush=True)
        app.block_thread()
    return app


def _folder_that_ends_with(app: Any, parent: str) -> str:
    """A killed server can delete nothing, so another process does that once the pipe between them closes."""
    Path(parent).mkdir(parents=True, exist_ok=True)
    folder = tempfile.mkdtemp(prefix="ssm-hf-", dir=parent)
    cleaner = subprocess.Popen(
        [sys.executable, "-I", "-c", "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], True)", folder],
        stdin=subprocess.PIPE,
        # Closing the terminal must not end it too.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
    weakref.finalize(app, cleaner.communicate)
    return folder


def default_title(detector: Detector) -> str:
    """A checkpoint's name, without the folders that it lies in."""
    return Path(detector.name).resolve().name


def build_app(detector: Detector, examples: Examples, title: str) -> Any:
    gr = import_extra("gradio", "demo")
    _ready_for_threads(detector)
    source_fps = detector.processor.source_fps
    invitation = message_html("Pick an example, or upload a recording." if examples else "Upload a recording.")

    with gr.Blocks(title="ssm-hf demo", analytics_enabled=False, delete_cache=(60, UPLOAD_LIFE_SECONDS)) as app:
        gr.HTML(render("header.html", title=title))
        with gr.Row(equal_height=True):
            example = gr.Radio(list(examples), label="Examples", visible=bool(examples), scale=2, min_width=240)
            upload = gr.File(label="Your own recording", height=130, scale=2, min_width=240)
            # A browser's own field for numbers drops a decimal comma, and changes under the mouse wheel.
            usual = str(source_fps or "").removesuffix(".0")
            fps = gr.Textbox(usual, label="Its frames a second", max_lines=1, visible=bool(usual), scale=0)
        # The upload moves here, which leaves room to drop the next. Its time makes the same file count as a change.
        held = gr.File(visible=False)
        gr.HTML(render("note.html", text=_upload_terms(detector.processor)))
        player = gr.HTML(
            invitation,
            css_template=(TEMPLATES / "player.css").read_text(encoding="utf-8"),
            js_on_load=player_script(),
            apply_default_css=False,
        )
        example.input(None, None, held, js="() => null")
        upload.upload(None, upload, [held, upload, example], js="(file) => [{...file, at: Date.now()}, null, null]")
        _answer_in(player, [example.input], [example], lambda name: examples[name]())
        _answer_in(
            player, [held.change, fps.change], [held, fps], lambda path, fps: upload_html(detector, Path(path), fps)
        )
    return app.queue(max_size=MAX_WAITING)


def _ready_for_threads(detector: Detector) -> None:
    """An example and an upload may run at once. Loading an image encoder, or leaving training mode, may not."""
    detector.processor.new_maker(detector.name)
    if hasattr(detector.runtime, "model"):
        detector.model.eval()


def _answer_in(player: Any, triggers: list[Any], inputs: list[Any], make_html: Callable[..., str]) -> None:
    """Show `make_html(*inputs)` whenever the first input holds a choice.

    Each call of this makes its own queue, so an upload never holds up an example. Answers can therefore overtake one
    another, and the browser shows one only if the inputs still hold what it was asked for.
    """
    gr = import_extra("gradio", "demo")

    def answer(*asked: Any) -> dict[str, Any]:
        return {"asked": list(asked), "html": make_html(*asked) if asked[0] else ""}

    def if_chosen(html: str) -> str:
        return f"(chosen) => chosen ? {json.dumps(html)} : {_UNCHANGED}"

    if_still_asked = f"""(answer, ...inputs) => {{
        const asked = inputs.map((each) => each?.path ?? each ?? null);
        return asked[0] && JSON.stringify(asked) === JSON.stringify(answer.asked) ? answer.html : {_UNCHANGED};
    }}"""
    waiting = message_html("Working on it. A long recording takes a while, and uploads are taken in turn.")
    failed = message_html("The demo is busy, or could not finish this recording. Try again in a moment.", True)
    answered = gr.JSON(visible=False)
    gr.on(triggers, None, inputs[0], player, js=if_chosen(waiting))
    work = gr.on(triggers, answer, inputs, answered, api_visibility="private", trigger_mode="always_last")
    work.success(None, [answered, *inputs], player, js=if_still_asked)
    work.failure(None, inputs[0], player, js=if_chosen(failed))


def _upload_terms(processor: Processor) -> str:
    return (
        f"This model reads {wanted(processor)}, up to {MAX_UPLOAD_MB} MB and {most_minutes(processor)} minutes. "
        f"Uploads are deleted after about {UPLOAD_LIFE_SECONDS // 60} minutes."
    )
