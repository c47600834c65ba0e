"""Data sets, photo libraries and label files in the shapes that people have them."""

import contextlib
import io
import json

import pyarrow
import pyarrow.parquet
import pytest

from diet_core import DietError, Task, unlearn
from diet_core.data.class_names_file import read_class_names
from diet_core.data.labelling import load_dataset
from diet_core.utils.errors import DietWarning
from tests.data.test_layouts import BREEDS, RIGHT, ROWS, TABLE, contents, layout, pack, write

LOOSE = layout("IMG_{b}{i}.jpg")
LABELS = f"file_name,label\n{ROWS}"


def one_hot(on, off):
    rows = [[name, *(on if label == breed else off for breed in BREEDS)] for name, label in TABLE]
    return "\n".join(map(", ".join, [["filename", *BREEDS], *rows]))


def parquet():
    features = {"image": {"_type": "Image"}, "label": {"names": BREEDS}}
    rows = [{"image": {"bytes": b.encode()}, "label": BREEDS.index(b)} for _, b in TABLE]
    table = pyarrow.Table.from_pylist([*rows, {"image": {"bytes": b"unlabelled"}, "label": -1}])
    notes = {"huggingface": json.dumps({"info": {"features": features}})}
    pyarrow.parquet.write_table(table.replace_schema_metadata(notes), buffer := io.BytesIO())
    return buffer.getvalue()


def readers(tmp_path, files):
    """Functions that read the files as a folder, and as a zip."""
    folder = write(tmp_path / "set", files)
    archive = pack(folder, tmp_path / "set.zip")
    return lambda: load_dataset(folder), lambda: load_dataset(archive)


FORMATS = [
    layout("train/IMG_{b}{i}.jpg")
    | {"train.csv": LABELS, "test/7.jpg": "", "test/8.jpg": ""}
    | {"SampleSubmission.csv": "id,label\n7,pug\n8,beagle", "test.csv": "id,label\n7,pug"},
    layout("0000{i}/IMG_{b}{i}.jpg") | {"metadata.csv": LABELS},
    layout("shard_{i}/IMG_{b}{i}.jpg") | {"metadata.csv": LABELS},
    layout("batch{i}/{name}/1.jpg"),
    layout("{name}/{split}{b}.jpg")
    | {
        "splits.csv": "file,set\n"
        + "".join(f"{s}{b},{s}\n" for s in ("train", "test") for b in "123")
    },
    LOOSE | {"_classes.csv": one_hot("1", "0")},
    LOOSE | {"truth.csv": one_hot("1.0", "0.0")},
    LOOSE | {"a.csv": LABELS.replace(",", "|").upper()},
    LOOSE
    | {"a.csv": LABELS.replace("1.jpg,pug", "1.jpg,Pug.").replace("beagle", "ｂｅａｇｌｅ", 1)},
    LOOSE | {"a.csv": LABELS + "odd.jpg,NaN", "odd.jpg": ""},
    {"data/train-00000-of-00001.parquet": parquet(), "README.md": ""},
    layout("{name}/{i}.jpg") | {"notes.csv": "猫,犬\n".encode("cp932"), "broken.jsonl": "{"},
    layout("{b}/{i}.jpg")
    | {"names.csv": "mid,id,name\n/m/b,2,beagle\n/m/p,1,pug\n/m/s,3,saint bernard"},
    layout("4{b}_{snake}/{i}.jpg"),
    layout("Photos/{name}/{i}.jpg") | layout("Photos/Photos from 2023/{b}{i}.jpg"),
    layout("202{i}/{name}/1.jpg"),
    layout("{name}/{i}.jpg") | layout("@eaDir/{name}/{i}.jpg/SYNOPHOTO_THUMB_M.jpg"),
]


@pytest.mark.parametrize("files", FORMATS)
def test_a_format_is_read_exactly(tmp_path, files):
    for read in readers(tmp_path, files):
        assert contents(read()) == RIGHT


REFUSED = [
    (layout("images/cam{z}x_{i}.jpg") | {"labels/cam0x_1.txt": "0 0.5 0.5 0.8 0.8\n"}, "YOLO"),
    (LOOSE | {"a.json": '{"annotations": [{"category_id": 1}]}'}, "COCO"),
    (LOOSE | {"IMG_11.cls": "0"}, "WebDataset"),
    (
        {f"{'indoors' if n < 3 else 'garden'}/{name}": "" for n, (name, _) in enumerate(TABLE)}
        | {"a.csv": LABELS},
        "By the folders, .* By a.csv",
    ),
    (
        LOOSE | {"a.csv": LABELS, "b.csv": LABELS.replace("pug", "puppy", 1)},
        "By a.csv.*By b.csv",
    ),
    (
        LOOSE | {"a.csv": "file,breed,species\n" + ROWS.replace("\n", ",dog\n")},
        "“breed” or “species”",
    ),
    (
        layout("{z}/{i}.jpg") | {"classes.txt": "a\nb\nc", "labels.txt": "c\nb\na"},
        "“a” by classes.txt or “c” by labels.txt",
    ),
]


@pytest.mark.parametrize(("files", "message"), REFUSED)
def test_what_is_not_read_or_has_two_readings_is_named(tmp_path, files, message):
    for read in readers(tmp_path, files):
        with pytest.raises(DietError, match=message):
            read()


def test_a_misspelt_name_does_not_shift_the_others(tmp_path):
    write(tmp_path, layout("set/{name}/{i}.jpg") | {"names.txt": "pug\nbeagle\nst bernard"})
    with pytest.raises(DietError, match="in the labels' order"):
        load_dataset(tmp_path / "set", tmp_path / "names.txt")


def test_links_back_up_are_not_followed(tmp_path):
    folder = write(tmp_path / "set", layout("{name}/{i}.jpg"))
    for name, target in {"again": folder, "pug/up": tmp_path, "pug/self": folder / "pug"}.items():
        (folder / name).symlink_to(target)
    assert contents(load_dataset(folder)) == RIGHT


@pytest.mark.parametrize(
    "text",
    [
        "LabelName,DisplayName\n/m/01x7q,beagle\n/m/02x7q,samoyed",
        "/m/01x7q,beagle\n/m/02x7q,samoyed",
        "{0: 'beagle',\n 1: 'samoyed'}",
        "beagle|samoyed",
        "ｂｅａｇｌｅ\nsamoyed.",
    ],
)
def test_names_files(tmp_path, text):
    write(tmp_path, {"names.csv": text})
    assert Task.built_in("bird", read_class_names(tmp_path / "names.csv")).retain == (
        "beagle",
        "samoyed",
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item {\n  id: 1\n  name: 'pug'\n}", "label map"),
        ("<labels>\n<label>pug</label>\n</labels>", "XML"),
        ("breed,owner\npug,x\nboxer,y", "“breed” or “owner”"),
    ],
)
def test_names_files_that_are_refused(tmp_path, text, message):
    with pytest.raises(DietError, match=message):
        read_class_names(write(tmp_path, {"names.csv": text}) / "names.csv")


NAMES = ["café", "crème brûlée", "Schäferhund", "piñata", "coração", "cat’s eye"]
# No single Chinese character: its two bytes may be valid UTF-8 too, which no reader can tell.
NAMES += ["żółw", "kuş", "кот", "σκύλος", "كلب", "小狗", "パグ", "퍼그", "🐶"]
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-32"]


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
def test_a_single_name_in_unicode_or_windows_1252_is_right(tmp_path, encoding):
    for name in NAMES:
        content = f"pug\n{name}\n".encode(encoding, "ignore")
        if name in content.decode(encoding):
            assert read_class_names(write(tmp_path, {"a.txt": content}) / "a.txt") == ["pug", name]


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1252", "éléphant chèvre bœuf hérisson âne château fenêtre gâteau forêt"),
        ("cp1251", "кошка собака лошадь корова птица машина самолёт дерево цветок дом кролик"),
        ("cp1253", "γάτα σκύλος άλογο αγελάδα πουλί αυτοκίνητο δέντρο λουλούδι σπίτι"),
        ("cp1256", "قطة كلب حصان بقرة طائر سيارة طائرة شجرة"),
        ("cp932", "ねこ いぬ うま 牛 鳥 自動車 飛行機 ソファ テーブル 柴犬 さくら"),
        ("gbk", "小猫 小狗 马 牛 鸟 汽车 飞机 树木 花朵 房子 哈士奇"),
        ("cp949", "고양이 강아지 말 소 새 자동차 비행기 나무 꽃 집"),
    ],
)
def test_a_list_in_a_code_page_is_read_and_the_guess_is_told(tmp_path, encoding, names):
    path = write(tmp_path, {"a.txt": names.replace(" ", "\r\n").encode(encoding)}) / "a.txt"
    with pytest.warns(DietWarning, match="does not say which encoding"):
        assert read_class_names(path) == names.split()


def test_utf_16_without_its_mark_is_right_or_refused(tmp_path):
    path = write(tmp_path, {"a.txt": "pug\ncafé\n".encode("utf-16-le")}) / "a.txt"
    with contextlib.suppress(DietError):
        assert read_class_names(path) == ["pug", "café"]


def test_the_concept_under_another_spelling_is_never_kept(birds, quick):
    spellings = ["pug, pug-dog", "Pugs", "a pug", "ＰＵＧ!", "carlin/pug", "pug-dog", "Pug Dog"]
    run = unlearn(Task.from_pictures(birds[:2], "pug", [*spellings, "pug nose"]), quick())
    assert run.metadata.retain == ("pug nose",)
    assert sum("is the concept" in notice for notice in run.metadata.notices) == len(spellings)
    others = ("tiger cat", "tiger shark")
    assert (
        unlearn(Task.from_pictures(birds[:2], "tiger", others), quick()).metadata.retain == others
    )
