"""The committed cards claim only what is there, and their commands are ones that the program takes."""

import re
import shlex
from pathlib import Path

import pytest
import typer
from huggingface_hub import ModelCard

import ssm_hf
from scripts.refresh_checkpoints import NOTICE, shipped_checkpoints
from ssm_hf.cli import app
from ssm_hf.inference.loading import load_model

FOLDER = Path(__file__).parents[1] / "model_cards"
CARDS = sorted(path.parent.name for path in FOLDER.glob("*/README.md"))


@pytest.mark.parametrize("name", CARDS)
def test_a_card_has_results_and_can_be_published_or_says_that_it_has_no_weights(name):
    card = ModelCard.load(FOLDER / name / "README.md")
    listed = re.search(rf"\]\({name}\) \| (.*?) \|", (FOLDER / "README.md").read_text()).group(1)
    if (FOLDER / name / "model.safetensors").exists():
        assert listed == "Yes"
        assert card.data.eval_results
        assert load_model(FOLDER / name).config.events
        assert "modeling_ssm.py" in ssm_hf.publish(FOLDER / name, f"org/{name}", dry_run=True).files
    else:
        assert listed == "Not yet"
        assert card.data.eval_results is None
        assert "No weights exist yet" in card.text


def test_the_samples_checkpoint_scores_what_its_card_says(tmp_path):
    checkpoint = FOLDER / "ssm-shoulder-exercises"
    ssm_hf.prepare(Path(ssm_hf.__file__).parent / "sample", tmp_path / "data")
    scores = ssm_hf.evaluate(checkpoint, tmp_path / "data", split="validation")
    claimed = ModelCard.load(checkpoint / "README.md").data.eval_results[0].metric_value
    assert scores["detection"]["map"] == pytest.approx(claimed, abs=2e-3)


@pytest.mark.parametrize("name", [".", *CARDS])
def test_its_commands_parse(name):
    lines = re.findall(r"^ssm-hf (.*)", (FOLDER / name / "README.md").read_text(encoding="utf-8"), re.MULTILINE)
    assert lines
    for command, *arguments in map(shlex.split, lines):
        typer.main.get_command(app).commands[command].make_context(command, arguments)


@pytest.mark.parametrize("folder", shipped_checkpoints(), ids=lambda folder: folder.name)
def test_the_code_beside_a_checkpoint_is_the_models_own(folder):
    own = {path.name: NOTICE + path.read_text() for path in FOLDER.parent.glob("modeling/[!_]*.py")}
    assert {path.name: path.read_text() for path in folder.glob("*.py")} == own
