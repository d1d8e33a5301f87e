import shutil
from collections import Counter

import numpy as np
import polars as pl
import pytest
from PIL import Image, ImageOps

from apps.demo.web import write_labelled
from curate import tables
from curate.errors import UserError
from curate.labelled.crops import locate_images
from curate.labelled.layout import LabelledSet
from curate.labelled.roles import assign_roles
from curate.labelled.table import read_label_table, read_partition
from curate.settings import SplitSettings
from tests.making import photo, photo_folder, pipeline, table_of, write_lines

CLEAN = "file,Smiling,Red Hair\na.jpg,1,0\nb.jpg,0,1\n"


def table_from(tmp_path, text, encoding="utf-8", attributes=()):
    (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
    return read_label_table(tmp_path / "labels.csv", attributes)


def roles(count, budget=None, official=None, people=None, labels=None, in_order=False):
    files = [f"{number}.jpg" for number in range(count)]
    labels = np.zeros((count, 1)) if labels is None else labels
    return assign_roles(files, labels, official or {}, people or {}, budget, in_order, SplitSettings())


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";"),
        "file,Smiling,Red Hair,Remarks\na.jpg,1,0,checked\nb.jpg,0,1,\n",
        CLEAN.replace(",", "\t"),
        "sep=;\n" + CLEAN.replace(",", " ; "),
        "My labels,,\n,,\n" + CLEAN + ",,\n",
        "file,Smiling,Red Hair,,\na.jpg,Yes,no,,\nb.jpg,FALSE,True,,\n",
        ",Smiling,Red Hair,File Name\n0,1.0,-1.0,a.jpg\n1,-1.0,1.0,b.jpg\n",
        '2\nSmiling "Red Hair" \na.jpg  1 -1\nb.jpg -1  1 \n',
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    table = table_from(tmp_path, text)
    assert (table.files, table.attributes) == (["a.jpg", "b.jpg"], ["Smiling", "Red Hair"])
    assert table.labels.tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_encodings_and_blank_cells(tmp_path, encoding):
    table = table_from(tmp_path, "file,Lächeln,Bart\nRené.jpg,1,\n", encoding)
    assert (table.files, table.attributes) == (["René.jpg"], ["Lächeln", "Bart"])
    np.testing.assert_equal(table.labels, [[1, np.nan]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN + "c.jpg,maybe,1\n", 'line 4: "maybe" under "Smiling"'),
        (CLEAN + "c.jpg,-1,1\n", r"both 0 \(line 2\) and -1 \(line 4\)"),
        (CLEAN + "a.jpg,0,0\n", "lines 2 and 4 disagree"),
        (CLEAN + "c,d.jpg,0,0\n", "line 4 has 4 cells"),
        ("a.jpg,1,0\nb.jpg,0,1\n", "needs a header"),
        ("file,A,a\na.jpg,1,0\n", "repeats the name"),
        ("9\nA B\na.jpg 1 -1\nb.jpg 1", "line 4 has 1 labels for 2"),
        ("1\nA Red Hair\na.jpg 1 -1\n", "does a name hold a space"),
        ("", "needs a header"),
    ],
)
def test_ambiguous_tables_are_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(UserError, match=cause):
        table_from(tmp_path, text)


def test_named_attributes_choose_the_columns(tmp_path):
    text = "file,mood,Smiling,Red Hair\na.jpg,nice,1,0\n"
    assert table_from(tmp_path, text, attributes=["red_hair", "Smiling"]).labels.tolist() == [[0, 1]]
    with pytest.raises(UserError, match='Did you mean "Smiling"'):
        table_from(tmp_path, text, attributes=["Smilin"])


def test_real_label_files(shared):
    folder = shared / "label_files"
    official = read_label_table(folder / "official_list_attr_celeba.txt")
    assert len(official.attributes) == 40 and official.labels[0, :3].tolist() == [0, 1, 1]
    for start in ("kaggle_list_attr", "zero_one", "truncated", "subset"):
        other = read_label_table(next(folder.glob(f"{start}*")))
        assert other.attributes == official.attributes
        for file, labels in zip(other.files, other.labels, strict=True):
            assert file not in official.files or (labels == official.labels[official.files.index(file)]).all()
    for path in folder.glob("*partition*"):
        assert read_partition(path)["000002.jpg"] == "train"
    with pytest.raises(UserError, match=r'a web page \("Google Drive - Quota exceeded"\)'):
        read_label_table(next(folder.glob("drive*")))


def test_images_are_found_by_path_name_or_number(tmp_path):
    for folder in ("img/img", "a", "b"):
        photo_folder(tmp_path / folder, ["000007"] if "img" in folder else ["x"])
    found = locate_images(["000007.jpg", "7", "a/x.jpg", "C:\\data\\b\\X.JPG", "gone.jpg"], tmp_path)
    assert [path and path.parent.name for path in found] == ["img", "img", "a", "b", None]
    with pytest.raises(UserError, match="could be"):
        locate_images(["x.jpg"], tmp_path)


def test_the_budget_covers_validation_and_takes_celebas_first_rows():
    official = {
        f"{number}.jpg": "train" if number < 500 else "validation" if number < 550 else "test" for number in range(600)
    }
    given = roles(600, budget=200, official=official, in_order=True)
    assert set(given[:200]) == {"train", "validation"}
    assert given[200:] == ["unlabelled"] * 300 + ["unused"] * 50 + ["test"] * 50
    assert roles(600, official=official) == list(official.values())


def test_added_rows_move_no_face_and_people_stay_together():
    assert roles(500)[:300] == roles(300)
    given = roles(500, people={f"{number}.jpg": f"person{number // 5}" for number in range(500)})
    assert all(len(set(given[start : start + 5])) == 1 for start in range(0, 500, 5))
    assert set(given) == {"train", "validation", "test"}


def test_a_sample_keeps_the_share_of_a_rare_label():
    labels = np.random.default_rng(0).random((5000, 3)) < [0.5, 0.02, 0.3]
    given = np.array(roles(5000, budget=200, labels=labels.astype(float)))
    chosen = labels[np.isin(given, ["train", "validation"])]
    assert len(chosen) == 200
    assert chosen.sum(0) == pytest.approx(200 * labels[given != "test"].mean(0), abs=2)


def test_a_celeba_folder_is_split_by_its_own_lists(shared):
    labelled = LabelledSet(shared / "celeba")
    assert labelled.table.name == "list_attr_celeba.txt"
    assert Counter(read_partition(labelled.partition).values()) == {"train": 9000, "test": 3000}


def test_no_face_that_trains_copies_a_held_out_one(tmp_path):
    folder = write_labelled(tmp_path / "labelled", 20).parent
    web = photo_folder(tmp_path / "web", [100])
    with Image.open(folder / "0000.jpg") as test_face:
        ImageOps.expand(ImageOps.mirror(test_face), 30, "grey").save(web / "leak.jpg")
        test_face.save(folder / "0010.jpg", quality=50)
    shutil.copy(folder / "0001.jpg", folder / "0011.jpg")
    photo(101).save(folder / "0012.jpg")
    Image.fromarray(np.hstack([photo(102), photo(103)])).save(folder / "0013.jpg")
    Image.new("RGB", (200, 200)).save(folder / "0014.jpg")
    (folder / "0015.jpg").unlink()
    splits = ["test", "validation", "validation", *["train"] * 17]
    table = write_lines(
        folder / "labels.csv", ["file,split,A", *(f"{n:04}.jpg,{s},{n % 2}" for n, s in enumerate(splits))]
    )
    results = pipeline(tmp_path / "ws", web, labelled=str(table)).run("split")
    assert dict(table_of(results, "split").filter(pl.col("reason").is_not_null()).select("file", "reason").rows()) == {
        "0010.jpg": "copy_of_test_face",
        "0011.jpg": "copy_of_validation_face",
        "0013.jpg": "several_faces",
        "0014.jpg": "no_face",
        "0015.jpg": "no_image",
        None: "copy_of_test_face",
    }
    assert len(tables.read(results["split"].folder / "unlabelled.parquet")) == 1
    assert "0012.jpg" in tables.read(results["split"].folder / "labelled.parquet")["file"]


def test_a_cut_off_partition_list_is_refused(tmp_path):
    table = write_labelled(tmp_path / "labelled", 3)
    write_lines(table.with_name("list_eval_partition.txt"), ["0000.jpg 0"])
    with pytest.raises(UserError, match=r"lacks 2 images, such as 0001\.jpg"):
        pipeline(tmp_path / "ws", photo_folder(tmp_path / "web", [0]), labelled=str(table)).run()


def test_too_few_labels_say_what_to_do(tmp_path):
    table = write_labelled(tmp_path / "labelled", 4)
    with pytest.raises(UserError, match=r"Too few labelled faces.*Label more"):
        pipeline(tmp_path / "ws", photo_folder(tmp_path / "web", [0]), labelled=str(table)).run()
