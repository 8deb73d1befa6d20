import numpy as np
import pytest

from ssm_hf import InputError, Shards, prepare
from tests.benchmark_builders import write_lines
from tests.shard_builders import save_array

LABELS = ["background", "take", "take", "open", "open", "background"]
FEATURES = np.arange(24).reshape(4, 6)


@pytest.fixture
def source(tmp_path):
    source = tmp_path / "gtea"
    write_lines(source / "mapping.txt", ["0 take", "1 open", "2 background"])
    for video in "abc":
        save_array(source / "features" / f"{video}.npy", FEATURES)
        write_lines(source / "groundTruth" / f"{video}.txt", LABELS)
    for fold, (train, test) in {1: ("ab", "c"), 2: ("bc", "a")}.items():
        write_lines(source / "splits" / f"train.split{fold}.bundle", [f"{video}.txt" for video in train])
        write_lines(source / "splits" / f"test.split{fold}.bundle", [f"{video}.txt" for video in test])
    return source


@pytest.mark.parametrize(("fold", "tested"), [(None, "c"), (2, "a")])
def test_a_fold_is_read_with_its_features_turned(source, tmp_path, fold, tested):
    shards = Shards.open(prepare(source, tmp_path / "out", fps=15, fold=fold))
    (video,) = shards.split("test")
    assert (video.name, shards.description.background_class) == (tested, 2)
    np.testing.assert_array_equal(shards.features(video), FEATURES.T)
    assert shards.targets(video).argmax(axis=1).tolist() == [2, 0, 0, 1, 1, 2]


def test_files_saved_on_windows_give_the_same_labels(source, tmp_path):
    (source / "groundTruth" / "c.txt").write_bytes(("\ufeff" + " \r\n".join(LABELS).title() + "\r\n\r\n").encode())
    shards = Shards.open(prepare(source, tmp_path / "out", fps=15, rate=7.5))
    assert shards.targets(shards.split("test")[0]).argmax(axis=1).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("path", "lines", "message"),
    [
        ("groundTruth/a.txt", LABELS[:5], r"a.txt: has 5 labels, but .*a.npy has 6 rows"),
        ("groundTruth/a.txt", LABELS[:4], r"stores features as \(width, rows\)"),
        ("groundTruth/a.txt", ["take", "stir"], r"a.txt, line 2: 'stir' is not a class"),
        ("splits/test.split1.bundle", ["a.txt"], r"bundle, line 1: 'a' is in both splits"),
        ("mapping.txt", ["0 take", "0 open"], r"mapping.txt, line 2: .* repeats"),
    ],
)
def test_a_fault_names_its_file(source, tmp_path, path, lines, message):
    write_lines(source / path, lines)
    with pytest.raises(InputError, match=message):
        prepare(source, tmp_path / "out", fps=15)


@pytest.mark.parametrize(("options", "message"), [({}, "--fps"), ({"fps": 15, "fold": 3}, "train.split2.bundle")])
def test_the_rate_and_an_existing_fold_are_needed(source, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        prepare(source, tmp_path / "out", **options)
