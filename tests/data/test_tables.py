import csv
import random

import numpy as np
import pytest
import torch

from hoi_data.tables import read_rows, write_table


@pytest.mark.parametrize(("name", "delimiter"), [("t.csv", ","), ("t.tsv", "\t")])
def test_any_text_stays_text_and_reads_back_as_typed(tmp_path, name, delimiter):
    rng = random.Random(0)
    texts = ["=cmd()", "-1+2", "@a", "'=b", "'tis", "\t=c"]
    texts += ["".join(rng.choices("=+-@'\" \t\r\n,;aé", k=rng.randint(0, 5))) for _ in range(500)]
    write_table(tmp_path / name, ({"id": i, "text": text} for i, text in enumerate(texts)))
    assert [row.cells["text"] for row in read_rows(tmp_path / name, ["text"])] == texts
    with (tmp_path / name).open(newline="", encoding="utf-8-sig") as file:
        seen = [text for _, text in csv.reader(file, delimiter=delimiter)]
    assert not any(text.lstrip().startswith(tuple("=+-@")) for text in seen)


def test_numbers_stay_numbers(tmp_path):
    record = {"a": -1.5, "b": np.float32(-0.1), "c": torch.tensor(-2), "d": "-3e-05", "e": None}
    write_table(tmp_path / "t.csv", [record | {"left out": 1}], [*record, "f"])
    assert (tmp_path / "t.csv").read_text() == "a,b,c,d,e,f\n-1.5,-0.1,-2,-3e-05,,\n"
