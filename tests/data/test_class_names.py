import random

import openpyxl
import pytest

from diet_core import DietError, Task
from diet_core.data import limits
from diet_core.data.class_names import join_class_names, split_class_names
from diet_core.data.class_names_file import read_class_names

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
    assert read_class_names(tmp_path / "names.csv") == NAMES


@pytest.fixture
def read(tmp_path):
    def names_in(text, file="names.txt"):
        (tmp_path / file).write_text(text, encoding="utf-8")
        return read_class_names(tmp_path / file)

    return names_in


@pytest.mark.parametrize(
    "text",
    [
        '["great dane", "no"]',
        "['great_dane', 'no']",
        '{\n\t"0": "great dane",\n\t"1": "no"\n}',
        '{"great dane": 0, "no": 1}',
        '{"0": ["n02109047", "great_dane"], "1": ["n02110958", "no"]}',
        '{"images": [], "categories": [{"id": 1, "name": "great dane"}, {"id": 2, "name": "no"}]}',
        '{"model_type": "vit", "id2label": {"0": "great dane", "1": "no"}}',
        "path: dogs\nnames:\n  0: great dane\n  1: no",
        "- great dane\n- no",
        "1. great dane\n2. no",
        "0: great dane\n1: no",
        "0\tgreat dane\n1\tno",
        "label,breed\n0,great dane\n1,no",
        "id,breed,count\n1,great dane,12\n2,no,3",
        'id,name\n1,"great\ndane"\n2,no',
        "n02109047 great dane, German mastiff\nn02110958 no, none",
        "| Name | Size |\n|---|---|\n| great dane | large |\n| no | small |",
        'Dogs\n""\nnames\ngreat dane\nno',
    ],
)
def test_files_from_data_sets_and_notes(read, text):
    assert read(text) == ["great dane", "no"]


@pytest.mark.parametrize(
    "text",
    [
        "classes = ['great dane', 'no']",
        'NAMES: list[str] = [\n    "great_dane",\n    "no",\n]\n',
        "('great dane', 'no')",
        "[great dane, no]",
        "'great dane',\r\n'no',\r\n",
        "'great dane'\n'no'",
        "‘great dane’; “no”",
        "1. great dane\n\n2) no",
        "/g/great/dane 0\n/n/no 1",
    ],
)
def test_lists_read_the_same_typed_and_in_a_file(read, text):
    assert read(text) == split_class_names(text) == ["great dane", "no"]


def test_quotes_keep_commas_and_apostrophes():
    text = r"['tench, Tinca', 'bishop\'s mitre', 'cat's eye']"
    assert split_class_names(text) == ["tench, Tinca", "bishop's mitre", "cat's eye"]


@pytest.mark.parametrize(
    "text", ["categories:\n- cat\n- no", "classes: [cat, no]", "cat: 0\nno: 1", "---\n- cat\n- no"]
)
def test_yaml(read, text):
    assert read(text, "data.YML") == ["cat", "no"]


@pytest.mark.parametrize("text", ["name\n", "id,class_name\n", ";Label\n;\n"])
def test_headings_alone_are_no_names(read, text):
    assert read(text, "empty.csv") == []


def test_one_line_of_names_may_hold_a_heading_word(read):
    assert read("label, bottle, cap") == ["label", "bottle", "cap"]


def test_numbers_within_numbers(read):
    assert read("\n".join(f"{i} 00{i}.Bird_{c}" for i, c in enumerate("abcd", 1)))[3] == "Bird d"


@pytest.mark.parametrize(
    "names",
    [
        ["face", "signature", "name", "address"],
        ["license plate", "name", "address"],
        ["name", "address"],
        ["'80s car", "bishop's mitre", "'90s car"],
        ["1 star", "2 stars", "3 stars", "4 stars", "5 stars"],
        ["1 cent", "2 euros"],
        ["1.5 litres", "2.5 litres"],
        ["0", "1", "2"],
        ["- dash", "dot"],
        ["[background]", "cat"],
    ],
)
def test_names_that_only_look_like_marks_stay(read, names):
    assert read("\n".join(names)) == names


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("a.json", '["great dane", "pu', "damaged"),
        ("a.json", '{"dogs": {"a": "b"}}', "no list of names"),
        ("a.csv", "id,breed,owner\n1,pug,x\n2,boxer,y", "Head the column"),
    ],
)
def test_an_unclear_file_is_refused(read, file, text, message):
    with pytest.raises(DietError, match=message):
        read(text, file)


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    for name in ["class", *NAMES, "a, b"]:
        book.active.append([name])
    book.save(tmp_path / "names.xlsx")
    assert read_class_names(tmp_path / "names.xlsx") == [*NAMES, "a, b"]


def test_a_image_is_no_names_file(birds):
    with pytest.raises(DietError, match="not plain text"):
        read_class_names(birds[0])


def test_joined_names_split_back():
    chance = random.Random(0)
    for _ in range(2000):
        names = [
            "".join(chance.choices("ab,;\"'<犬[]()=/1.-", k=chance.randint(1, 5))) for _ in range(4)
        ]
        assert split_class_names(join_class_names(names)) == names


@pytest.mark.parametrize(
    ("retain", "message"),
    [("Bird", "at least one"), ("x" * 201, "longer"), (map(str, range(limits.NAMES + 1)), "limit")],
)
def test_bad_names_are_refused(retain, message):
    with pytest.raises(DietError, match=message):
        Task.built_in("bird", retain)
