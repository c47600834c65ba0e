import random

import openpyxl
import pytest

from diet_core import DietError, Task
from diet_core.data import limits
from diet_core.data.names import join_names, read_names_file, split_names

NAMES = ["crème brûlée", "great dane", "pug"]


def test_names_are_tidied_and_the_concept_is_dropped():
    task = Task.built_in("bird", " great_dane ;Pug,\r\n\r\npug\tBIRD\nGreat  Dane")
    assert task.retain == ("great dane", "Pug")
    assert "is the concept" in task.notices[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "layout",
    [
        "{}\r\n{}\r\n{}\r\n",
        'Name\r"{}"\r"{}"\r{}',
        "My pets\n\nname\n{}\n{}\n{}",
        "sep=;\n{};{};{};;",
        "# Exported\n{}\n{}\n{}",
        "My pets\n\nlabel;Class name;note\n1;{};x\n2;{}\n;{};y\n;;",
    ],
)
def test_files_from_notepad_and_excel(tmp_path, encoding, layout):
    (tmp_path / "names.csv").write_bytes(layout.format(*NAMES).encode(encoding))
    assert read_names_file(tmp_path / "names.csv") == NAMES


def test_a_class_called_name_is_no_heading(tmp_path):
    (tmp_path / "names.txt").write_text("face\nsignature\nname\naddress\n")
    assert read_names_file(tmp_path / "names.txt") == ["face", "signature", "name", "address"]


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    for name in ["class", *NAMES, "a, b"]:
        book.active.append([name])
    book.save(tmp_path / "names.xlsx")
    assert read_names_file(tmp_path / "names.xlsx") == [*NAMES, "a, b"]


def test_a_picture_is_no_names_file(birds):
    with pytest.raises(DietError, match="not plain text"):
        read_names_file(birds[0])


def test_joined_names_split_back():
    chance = random.Random(0)
    for _ in range(200):
        names = ["".join(chance.choices("ab,;\"'<犬", k=chance.randint(1, 5))) for _ in range(4)]
        assert split_names(join_names(names)) == names


@pytest.mark.parametrize(
    ("retain", "message"),
    [("Bird", "at least one"), ("x" * 201, "longer"), (map(str, range(limits.NAMES + 1)), "limit")],
)
def test_bad_names_are_refused(retain, message):
    with pytest.raises(DietError, match=message):
        Task.built_in("bird", retain)
