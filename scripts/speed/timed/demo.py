"""The demo's answer to an upload. This process serves it on loopback, and asks as a visitor's browser does."""

import json
from pathlib import Path
from typing import Any

import httpx2

import ssm_hf
from scripts.speed.timed.clock import once


def upload(model: str, path: str) -> dict[str, float]:
    app = ssm_hf.serve_demo(model, wait=False)
    # The page moves an upload to a hidden field, and it is that field's change which calls the server.
    on_upload = next(
        each["id"]
        for each in app.config["dependencies"]
        if each["backend_fn"] and any(event == "change" for _, event in each["targets"])
    )
    try:
        with httpx2.Client(base_url=f"{app.local_url}gradio_api", timeout=None, trust_env=False) as client:
            return once(lambda: _ask(client, on_upload, Path(path)))
    finally:
        app.close()


def _ask(client: httpx2.Client, function: int, path: Path) -> None:
    stored = client.post("/upload", files={"files": (path.name, path.read_bytes())}).raise_for_status().json()[0]
    file, visit = {"path": stored, "meta": {"_type": "gradio.FileData"}}, {"session_hash": "benchmark"}
    client.post("/queue/join", json={"fn_index": function, "data": [file, ""], **visit}).raise_for_status()
    lines = client.get("/queue/data", params=visit).text.split("\n")
    messages: list[Any] = [json.loads(line.removeprefix("data:")) for line in lines if line]
    answer = next(each for each in messages if each["msg"] == "process_completed")
    if not answer["success"] or 'class="message' in answer["output"]["data"][0]["html"]:
        raise RuntimeError(f"The demo gave no player: {answer['output']}")
