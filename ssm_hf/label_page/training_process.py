"""The process behind `Training`: python -m ssm_hf.label_page.training_process DATA MODEL RESULTS

It prints a line of JSON for each step forward, and ends when its standard input does, as when the server is killed.
"""

import json
import os
import sys
import threading
from contextlib import suppress
from typing import Any

from transformers import TrainerCallback

from ssm_hf.errors import InputError
from ssm_hf.shards.store import Shards
from ssm_hf.training.train import train
from ssm_hf.workflows.predict import predict


class _Steps(TrainerCallback):
    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        _say(f"Training, step {state.global_step} of {state.max_steps}…", share=state.global_step / state.max_steps)


def main(data: str, model: str, results: str) -> None:
    done = ""
    try:
        shards = Shards.open(data)
        train(shards, model, callbacks=[_Steps()])
        done, arguments = f"The model is in {model}. ", shards.prepare_arguments or {}
        if "source" in arguments:
            _say("Scoring the recordings…")
            done += str(predict(model, arguments["source"], results, fps=arguments.get("fps")))
        _say(done, running=False)
    except (InputError, OSError) as error:
        _say(f"{done}{error}", running=False)


def _say(text: str, running: bool = True, share: float | None = None) -> None:
    print(json.dumps({"running": running, "text": text, "share": share}), flush=True)


def _end_with_input() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_end_with_input, daemon=True).start()
    with suppress(KeyboardInterrupt):
        main(*sys.argv[1:])
