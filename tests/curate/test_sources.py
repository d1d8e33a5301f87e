import os

import polars as pl
import pytest

from curate.errors import UserError
from curate.sources.url_list import list_urls
from tests.making import jpeg, photo_folder, pipeline, table_of, write_lines

A, B = "http://photos.test/w_5,h_5/a.jpg", "https://photos.test/b?x=1;y=2"


@pytest.mark.parametrize(
    "text",
    [
        f"{A}\n{B}",
        f"\ufeff{A}\r\n\r\n  {B}  \r\n",
        f"# mine\nurl\n{A}\n# later\n{B}\n",
        f'My photos\n"{A}"\n"{B}"\n',
        f'id,URL\n1,"{A}"\n,\n2,{B}\n',
        f'Photos;\nImage URL;note\n{A};x\n"{B}";\n',
        f"url\ttitle\n{A}\ta, b\n{B}\t\n",
    ],
)
def test_url_lists_as_people_save_them(tmp_path, text):
    (tmp_path / "urls.csv").write_text(text, encoding="utf-8")
    assert list_urls(tmp_path / "urls.csv")["source"].to_list() == [A, B]


def test_a_parquet_list_keeps_its_credits(tmp_path):
    pl.DataFrame({"URL": [A], "license": ["CC0"], "author": ["Ann"], "tags": [["x"]]}).write_parquet(
        tmp_path / "u.parquet"
    )
    assert list_urls(tmp_path / "u.parquet").select("source", "licence", "owner").rows() == [(A, "CC0", "Ann")]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [([f"1,{A}"], "line 1 has more than a URL"), ([f"{A},a cat"], "Add a header"), (["hello"], "no http or https URL")],
)
def test_ambiguous_url_lists_are_refused(tmp_path, lines, cause):
    with pytest.raises(UserError, match=cause):
        list_urls(write_lines(tmp_path / "urls.txt", lines))


def test_a_url_listed_twice_is_fetched_once(tmp_path):
    report = pipeline(tmp_path / "ws", write_lines(tmp_path / "u.txt", [A, B, A])).run("search")["search"].report
    assert (report.kept, report.dropped) == (2, {"listed_twice": 1})


def test_folders_as_people_have_them(tmp_path):
    root = tmp_path / "my [2020] photos"
    for name in ("a/1.jpg", "b/1.jpg", "写真 é.JPEG", "._1.jpg", ".thumbnails/1.jpg", "notes.txt"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(jpeg(1))
    (root / "a/loop").symlink_to(root)
    (root / "broken.jpg").symlink_to(root / "nowhere")
    built = pipeline(root / "ws [1]", root)
    results = built.run("align")
    found = {os.path.relpath(source, root) for source in table_of(results, "search")["source"]}
    assert found == {"a/1.jpg", "b/1.jpg", "写真 é.JPEG"}
    assert "align" in built.current()  # Its own crops, inside the source, are not new photos.


def test_a_missing_or_empty_source_is_named(tmp_path):
    with pytest.raises(UserError, match="gone does not exist"):
        pipeline(tmp_path / "ws", tmp_path / "gone").run()
    with pytest.raises(UserError, match="neither photos nor"):
        pipeline(tmp_path / "ws", photo_folder(tmp_path / "empty", [])).run()
