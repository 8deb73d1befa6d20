"""From a benchmark's videos to a published model: python -m scripts.publish_benchmark VIDEOS ANNOTATIONS OWNER

Each step that is done is skipped, and an interrupted one goes on, so the command can be repeated.
"""

import json
import logging
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import ssm_hf
from ssm_hf.cli.models import Assignments
from ssm_hf.inference.loading import load_model
from ssm_hf.outputs import add_to_record
from ssm_hf.preparing.segment_targets import INCOMPLETE
from ssm_hf.reports.cards import write_model_card
from ssm_hf.reports.score_tables import print_scores
from ssm_hf.training.run_folder import RECORD
from ssm_hf.training.settings import parse_settings


def main(
    videos: Path,
    annotations: Path,
    owner: str,
    recipe: Annotated[str, Option(help="thumos, tvseries or ek100.")] = "thumos",
    encoder: Annotated[str | None, Option(metavar="ID", help="As for prepare.")] = None,
    work: Annotated[Path, Option(help="Gets the shards, as RECIPE, and the model, as ssm-RECIPE.")] = Path("runs"),
    assignments: Assignments = None,
    public: Annotated[bool, Option("--public", help="Let everyone see it.")] = False,
) -> None:
    """Prepare, train, score the test split, write those scores into the card, and publish OWNER/ssm-RECIPE."""
    data, model, settings = work / recipe, work / f"ssm-{recipe}", parse_settings(assignments or [])
    if encoder and Path(encoder).exists():
        raise ssm_hf.InputError(f"--encoder {encoder}: others could not load a folder of yours. Give a Hub id.")
    if not data.exists():
        ssm_hf.prepare(videos, data, labels=annotations, recipe=recipe, encoder=encoder)
    shards = ssm_hf.Shards.open(data)
    if encoder and (shards.prepare_arguments or {}).get("encoder") != encoder:
        raise ssm_hf.InputError(f"{data}: was prepared with another encoder. Choose another --work.")
    for note in shards.notes.messages:
        if INCOMPLETE in note:
            raise ssm_hf.InputError(f"{note} Add them, and run 'ssm-hf prepare' to {data} again with --overwrite.")
    if not model.exists():
        ssm_hf.train(data, model, settings=settings)
    training = json.loads((model / RECORD).read_bytes())
    if training["overrides"] != json.loads(json.dumps(settings)):
        raise ssm_hf.InputError(f"{model}: was trained with other settings. Remove it to train again.")
    test = ssm_hf.evaluate(model, data, split="test")
    print_scores(test)
    card = write_model_card(model, model.name, load_model(model).config, training, training["validation"], test)
    add_to_record(card)
    print(ssm_hf.publish(model, f"{owner}/{model.name}", public=public).url)


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("ssm_hf").setLevel(logging.INFO)
    try:
        typer.run(main)
    except ssm_hf.InputError as error:
        raise SystemExit(f"Error: {error}") from None
