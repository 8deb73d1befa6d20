import pytest

from ssm_hf import InputError
from ssm_hf.outputs import output_folder


def test_the_current_folder_is_never_replaced_even_when_empty(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with (
        pytest.raises(InputError, match="holds the current folder"),
        output_folder(tmp_path, "predict", overwrite=True),
    ):
        pass
    assert tmp_path.is_dir()
