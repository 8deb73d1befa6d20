import re
import shlex

import pytest
from huggingface_hub import ModelCard
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from ssm_hf.description import Description
from ssm_hf.modeling import SSMConfig
from ssm_hf.reports.cards import MAX_LISTED_CLASSES, write_model_card
from ssm_hf.reports.rendering import markdown_text

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
TRAINING = {
    **{"data": "rats", "recipe": None, "preset": "default", "seed": 3, "start_from": None, "best_step": 40},
    **{"settings": {"max_steps": 50}, "overrides": {}},
    **{"videos": {"train": 9, "validation": 2}, "rows": {"train": 9000, "validation": 2000}},
}
SCORES = {
    "detection": {"map": 0.8123, "mcap": 0.9, "per_class": {"rear": 0.7}},
    "anticipation": [{"seconds": 1.0, "map": 0.6, "mcap": None}],
}


def card_of(folder, scores=SCORES, classes=("rest", "rear"), credit="", events=None, **training):
    description = Description(classes, 10, {"pose": 6}, background_class=0, credit=credit)
    config = SSMConfig(**description.config_fields(), horizon_seconds=[1.0], events=events)
    folder.mkdir(exist_ok=True)
    return ModelCard.load(write_model_card(folder, folder.name, config, TRAINING | training, scores))


def foresaw(onsets):
    rule = {"on": 0.5, "off": 0.2, "off_rows": 1}
    validation = {"hours": 1, "trade_off": {}, "onsets": 20, "foreseen": onsets, "baseline": 6}
    return {"detection": rule, "anticipation": [rule | {"validation": validation}]}


def test_the_card_claims_foresight_only_where_validation_showed_it(tmp_path):
    def text(**events):
        return card_of(tmp_path, classes=("rest", "rear", "walk"), events=events).text

    assert "| 1 | 40 | 25 | 12 | walk |" in text(rear=foresaw(7), walk=foresaw(18))
    assert "showed no foresight" not in text(rear=foresaw(7), walk=foresaw(18))
    assert "showed no foresight" in text(rear=foresaw(7))
    assert "Not measured" in text()


def test_the_metadata_holds_the_measured_results_and_names_their_split(tmp_path):
    card = card_of(tmp_path / "rats-model")
    assert card.data.model_name == "rats-model"
    assert [(r.metric_type, r.metric_value, r.dataset_split) for r in card.data.eval_results] == [
        ("map", 0.8123, "validation"),
        ("mcap", 0.9, "validation"),
        ("map", 0.6, "validation"),
    ]
    assert "| Detection | mAP | 81.2 |" in card.text
    assert "| 1 | rear | 70.0 |" in card.text


def test_a_model_trained_on_everything_claims_no_result(tmp_path):
    card = card_of(tmp_path, None, videos={"train": 11}, rows={"train": 11_000})
    assert card.data.eval_results is None
    assert "None: no validation recordings" in card.text


def test_segment_scores_and_thousands_of_classes_make_a_short_card(tmp_path):
    scores = {"segments": {"overall": {"verb": 0.3, "noun": 0.4, "action": 0.1}}}
    card = card_of(tmp_path, scores, tuple(f"action {i}" for i in range(3807)))
    assert [result.metric_value for result in card.data.eval_results] == [0.3, 0.4, 0.1]
    assert f"first {MAX_LISTED_CLASSES} of 3807" in card.text


@pytest.mark.parametrize(("name", "linked"), [("org/name", "org/name"), ("folder", None)])
def test_only_hub_ids_are_linked_as_the_data_and_the_base_model(tmp_path, name, linked):
    data = card_of(tmp_path, data=name, start_from=name).data
    assert (data.base_model, data.datasets) == (linked, linked and [linked])


def test_the_command_holds_every_choice_of_the_run(tmp_path):
    overrides = {"max_steps": 50, "horizon_seconds": [0.5, 1.0], "recurrent": False}
    card = card_of(tmp_path / "mine", data="my rats; ls", recipe="pdmb", start_from="org/base", overrides=overrides)
    assert shlex.split(re.search(r"```sh\n(.*)\n", card.text).group(1)) == [
        *("ssm-hf", "train", "my rats; ls", "mine", "--recipe", "pdmb", "--from", "org/base"),
        *("--preset", "default", "--seed", "3"),
        *("--set", "max_steps=50", "--set", "horizon_seconds=[0.5, 1.0]", "--set", "recurrent=false"),
    ]


def test_users_words_add_no_markup_to_the_card(tmp_path):
    def tags(words):
        card = card_of(tmp_path, classes=("rest", words), events={words: foresaw(18)}, credit=words, data=words)
        return re.findall(r"</?\w+", MARKDOWN.render(card.text))

    assert tags("- <script>a</script> | ![x](y)\n```\n---\n# {{ b }}") == tags("plain")


@given(st.text("ab1 \n\\`*_[]()<>|#~&;!-+.=", min_size=1).filter(str.strip))
@example("1. a")
@example("- a")
@example("---")
def test_escaped_text_reads_as_it_was_written(text):
    _, inline, _ = MARKDOWN.parse(markdown_text(text))
    assert {token.type for token in inline.children} == {"text"}
    assert "".join(token.content for token in inline.children) == " ".join(text.split())
