import json
import os
import sys
import tarfile
import zipfile

import pytest

from diet_core import DietError, Task, load_run
from diet_core.data.labelling import load_dataset

BREEDS = ["pug", "beagle", "saint bernard"]
SYNSETS = ["n02110958", "n02088364", "n02109525"]
# The content of each picture is its breed, so that a wrong label shows.
RIGHT = {breed: [breed] * 2 for breed in BREEDS}
TABLE = [(f"IMG_{b}{i}.jpg", breed) for b, breed in enumerate(BREEDS, 1) for i in (1, 2)]
ROWS = "".join(f"{name},{breed}\n" for name, breed in TABLE)


def layout(pattern):
    return {
        pattern.format(
            b=number,
            z=number - 1,
            i=index,
            name=breed,
            snake=breed.replace(" ", "_"),
            camel=breed.title().replace(" ", ""),
            synset=SYNSETS[number - 1],
            initial=breed[0],
            split=("train", "test")[index - 1],
        ): breed
        for number, breed in enumerate(BREEDS, 1)
        for index in (1, 2)
    }


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def pack(folder, path):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for file in folder.rglob("*"):
                archive.write(file, file.relative_to(folder))
    else:
        with tarfile.open(path, "w:gz") as archive:
            archive.add(folder, ".")
    return path


def contents(dataset):
    return {
        name.lower(): [file.read().decode() for file in files]
        for name, files in dataset.classes.items()
    }


LAYOUTS = [
    ("{b:03}.{snake}/{i}.jpg", {}),
    ("{b}_{snake}/{i}.jpg", {}),
    ("Images/{synset}-{snake}/{i}.jpg", {"Annotation/n02110958-pug/1": "<xml>"}),
    ("{camel}/{i}.jpg", {}),
    ("train/{synset}/images/{i}.JPEG", {"val/images/1.JPEG": "unlabelled"}),
    ("{initial}/{snake}/{i}.jpg", {}),
    ("seg_{split}/seg_{split}/{name}/{i}.jpg", {"seg_pred/seg_pred/1.jpg": "unlabelled"}),
    ("{split}2017/{name}/{i}.jpg", {}),
    ("all/images/{snake}/{i}.jpg", {"all/meta/classes.txt": "beagle\npug\nsaint_bernard"}),
    ("images/{snake}_{i}.jpg", {"annotations/trimaps/pug_1.png": "mask", "images/a.mat": ""}),
    ("{split}/{snake}.{i}.jpg", {}),
    ("{name} ({i}).jpg", {}),
    ("{b}/{i}.jpg", {"cat_to_name.json": '{"3": "saint bernard", "1": "pug", "2": "beagle"}'}),
    ("{b:02}/{i}.jpg", {"labels.json": '{"saint bernard": 3, "pug": 1, "beagle": 2}'}),
    ("{z}/{i}.jpg", {"classes.txt": "pug\nbeagle\nsaint bernard\nboxer"}),
    ("{b}/{i}.jpg", {"meta/classes.txt": "pug\r\nbeagle\r\nsaint bernard\r\n"}),
    ("{b}/{i}.jpg", {"names.csv": "id;name\n2;beagle\n1;pug\n3;saint bernard"}),
    ("{b}/{i}.jpg", {"names.csv": "name,id\nbeagle,2\npug,1\nsaint bernard,3"}),
    ("c{z}/{i}.jpg", {"data.yaml": "names: [pug, beagle, saint bernard]"}),
    ("IMG_{b}{i}.jpg", {"metadata.csv": f"file_name,label\n{ROWS}"}),
    ("x/IMG_{b}{i}.jpg", {"x.csv": "id,breed\n" + ROWS.replace(".jpg", "")}),
    ("x/IMG_{b}{i}.jpg", {"x.csv": ROWS.replace("IMG", "C:\\x\\IMG")}),
    (
        "IMG_{b}{i}.jpg",
        {"a.jsonl": "\n".join(json.dumps({"file_name": f, "label": b}) for f, b in TABLE)},
    ),
    (
        "images/IMG_{b}{i}.jpg",
        {
            "list.txt": "\n".join(f"images/{name} {name[4]}" for name, _ in TABLE),
            "classes.txt": "1 001.Pug\n2 002.Beagle\n3 003.Saint_Bernard",
        },
    ),
]


@pytest.mark.parametrize(("pattern", "beside"), LAYOUTS)
def test_a_layout_reads_the_same_as_a_folder_and_as_an_archive(tmp_path, pattern, beside):
    folder = write(tmp_path / "set", layout(pattern) | beside)
    assert contents(load_dataset(folder)) == RIGHT
    for name in ("set.zip", "set.tar.gz"):
        archive = pack(folder, tmp_path / name)
        assert contents(load_dataset(archive)) == RIGHT


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(("separator", "ending"), [(",", "\r\n"), (";", "\r"), ("\t", "\n")])
def test_a_table_as_spreadsheets_save_it(tmp_path, encoding, separator, ending):
    text = "My dogs\n\nNote,Label,File\n" + "".join(f"é,{b},{f}\n" for f, b in TABLE)
    table = text.replace(",", separator).replace("\n", ending).encode(encoding)
    write(tmp_path, layout("IMG_{b}{i}.jpg") | {"dogs.csv": table})
    assert contents(load_dataset(tmp_path)) == RIGHT


@pytest.mark.parametrize(
    "names",
    [
        ["freight train", "passenger train"],
        ["bus", "train"],
        ["1 star", "2 stars", "3 stars"],
        ["1 cent", "2 euros"],
        ["McLaren", "iPhone"],
        ["3D printer", "747"],
        ["labels", "masks"],
    ],
)
def test_names_that_only_look_like_a_layout_stay(tmp_path, names):
    write(tmp_path, {f"{split}/{name}/1.jpg": "" for name in names for split in ("train", "val")})
    assert sorted(load_dataset(tmp_path).classes) == sorted(load_dataset(tmp_path / "val").classes)
    assert sorted(load_dataset(tmp_path).classes) == sorted(names)


def test_labels_still_name_their_classes(tmp_path):
    write(tmp_path, layout("{b:03}.{camel}/{i}.jpg"))
    task = Task.from_folders(tmp_path, "001.Pug", ["003.SaintBernard"])
    assert task.class_names == ("Pug", "Saint Bernard")
    assert len(task.retained_images["Saint Bernard"]) == 2


def test_numbers_need_names(tmp_path):
    folder = write(tmp_path / "set", layout("{b}/{i}.jpg"))
    with pytest.raises(DietError, match="--class-names FILE"):
        Task.from_folders(folder, "pug")
    assert Task.from_folders(folder, "1").retain == ("2", "3")  # they may be digits
    write(tmp_path, {"right.txt": "\n".join(BREEDS), "short.txt": "pug\nbeagle"})
    assert contents(load_dataset(folder, tmp_path / "right.txt")) == RIGHT
    with pytest.raises(DietError, match="lists 2 names for 3 classes"):
        load_dataset(folder, tmp_path / "short.txt")


def test_names_in_another_order_do_not_swap_named_folders(tmp_path):
    folder = write(tmp_path / "set", layout("{snake}/{i}.jpg"))
    write(tmp_path, {"names.txt": "\n".join(BREEDS)})
    assert contents(load_dataset(folder, tmp_path / "names.txt")) == RIGHT


def test_merged_and_unlabelled_pictures_are_told(tmp_path):
    write(tmp_path, {"a/1.jpg": "", "b/1.jpg": "", "c/1.jpg": "", "cover.jpg": ""})
    write(tmp_path, {"names.txt": "a crane\nb crane\nc pug"})
    summary = load_dataset(tmp_path, tmp_path / "names.txt").describe()
    assert "count as one: crane" in summary
    assert "for having no label or several: cover.jpg" in summary


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (layout("IMG_{b}{i}.jpg") | {"DSC_1.jpg": ""}, "a table with the columns"),
        ({"train.zip": "", "test.tar.gz": ""}, "Unpack it first"),
    ],
)
def test_what_is_missing_is_said(tmp_path, files, message):
    with pytest.raises(DietError, match=message):
        load_dataset(write(tmp_path, files))


def zip_without_a_flag(path, names, encoding):
    """zipfile always flags UTF-8, so the names are put into its bytes afterwards."""
    stored = {
        str(place) * len(n.encode(encoding)): n.encode(encoding) for place, n in enumerate(names)
    }
    with zipfile.ZipFile(path, "w") as archive:
        for placeholder in stored:
            archive.writestr(placeholder, "")
    content = path.read_bytes()
    for placeholder, name in stored.items():
        content = content.replace(placeholder.encode(), name)
    path.write_bytes(content)
    return path


@pytest.mark.parametrize(
    ("encoding", "classes"),
    [("cp932", ["ソファ", "ソース"]), ("gbk", ["猫", "狗"]), ("cp437", ["crème", "pâté"])],
)
def test_class_names_in_a_legacy_code_page_are_refused(tmp_path, encoding, classes):
    names = [f"{name}/1.jpg" for name in classes]
    with pytest.raises(DietError, match="legacy code page"):
        load_dataset(zip_without_a_flag(tmp_path / "a.zip", names, encoding))
    assert set(load_dataset(zip_without_a_flag(tmp_path / "b.zip", names, "utf-8")).classes) == set(
        classes
    )
    # Elsewhere in a path they do no harm.
    names = [f"{classes[0]}/{breed}/{classes[1]}.jpg" for breed in BREEDS]
    assert set(
        load_dataset(zip_without_a_flag(tmp_path / "c.zip", names, encoding)).classes
    ) == set(BREEDS)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux allows such names")
def test_a_folder_whose_name_is_not_text(tmp_path, birds, tiny, diet):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    names = ["owl/1.png", os.fsdecode(b"owl/\xe9.png"), "hen/1.png"]
    write(folder, {name: path.read_bytes() for name, path in zip(names, birds, strict=False)})
    out = tmp_path / os.fsdecode(b"r\xe9")
    flags = ["--images", folder, "--model", tiny(), "--epochs", 1, "--out", out]
    assert "not UTF-8" in diet("unlearn", "--concept", os.fsdecode(b"\xe9"), *flags)[1]
    assert diet("unlearn", "--concept", "owl", *flags)[0] == 0
    assert load_run(out).metadata.sources == (str(folder),)
    assert diet("repeat", out, "--out", tmp_path / "again")[0] == 0
    (folder / "hen").rename(folder / os.fsdecode(b"h\xe9n"))
    with pytest.raises(DietError, match="not UTF-8"):
        load_dataset(folder)
