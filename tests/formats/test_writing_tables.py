import csv

import numpy as np
import pandas as pd

from ssm_hf.formats.tables.table import write_table


def test_fixed_decimals_are_those_of_printf_and_text_stays_text(tmp_path):
    values = np.r_[0, 1, 1e-9, 1e-6, np.nan, np.random.default_rng(0).random(9000) ** 8].astype(np.float32)
    labels = ["=A1", 'a,"b"', None, *["é"] * (len(values) - 3)]
    write_table(pd.DataFrame({0: values, 1: labels}).set_axis(["+x", "+x"], axis=1), tmp_path / "a.csv", decimals=6)
    with (tmp_path / "a.csv").open(encoding="utf-8", newline="") as file:
        header, *lines = csv.reader(file)
    assert header == ["'+x", "'+x"]
    assert [line[0] for line in lines] == [f"{value:.6f}".replace("nan", "") for value in values.tolist()]
    assert [line[1] for line in lines[:4]] == ["'=A1", 'a,"b"', "", "é"]
