"""Seeded properties of the parsers that read users' files, and their limits."""

import csv
import subprocess
import sys
from contextlib import suppress
from urllib.parse import quote_plus

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from apps.demo.web import metadata_row
from apps.settings import load_settings
from curate import spreadsheet, tables
from curate.errors import UserError
from curate.labelled.table import read_label_table, read_partition
from curate.queries.query_file import read_queries
from curate.sources import manifest
from curate.sources.url_list import list_urls
from curate.yfcc import rows
from curate.yfcc.ranking import Matcher

FRAGMENTS = [
    *",;\t |\"'\n\r\n\n#\0\ufeff=-1é?",
    "a.jpg",
    "b.png",
    "file",
    "split",
    "url",
    "query",
    "yes",
    "0",
    "test",
    "http://a.test/",
]
MANIFEST = ",".join(manifest.COLUMNS) + "\n"
READERS = [read_label_table, read_partition, read_queries, list_urls, manifest.list_photos]


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("readers") / "file.csv"


@settings(max_examples=400)
@given(
    st.sampled_from(["", "file,A,B\n", "url;title\n", "query,polarity\n", "2\nA B\n", MANIFEST]),
    st.lists(st.sampled_from(FRAGMENTS), max_size=30).map("".join).map(str.encode) | st.binary(max_size=40),
)
def test_any_bytes_are_read_or_refused_in_words(file, header, body):
    file.write_bytes(header.encode() + body)
    for read in READERS:
        try:
            read(file)
        except UserError as error:
            assert str(file) in str(error)


@given(
    st.lists(st.lists(st.sampled_from([0, 1, None]), min_size=3, max_size=3), min_size=1, max_size=8),
    st.sampled_from([("0", "1"), ("-1", "1"), ("no", "Yes"), ("FALSE", "TRUE")]),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from([[], [["Labels of 2024"]], [["Labels", "", "", ""], ["", "", "", ""]]]),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_a_label_table_reads_the_same_however_it_is_saved(file, labels, words, delimiter, encoding, titles, ending):
    names = [f"Café {number}.JPG" for number in range(len(labels))]
    lines = [
        [name, *("" if cell is None else words[cell] for cell in row)] for name, row in zip(names, labels, strict=True)
    ]
    with file.open("w", encoding=encoding, newline="") as out:
        writer = csv.writer(out, delimiter=delimiter, lineterminator=ending)
        writer.writerows([*titles, ["File", "Lächeln", "Red, hair", "Hat"], *lines, [""] * 4])
    table = read_label_table(file)
    assert (table.files, table.attributes) == (names, ["Lächeln", "Red, hair", "Hat"])
    np.testing.assert_equal(table.labels, np.array(labels, dtype=float))


@given(st.lists(st.text("=+-@'a,\"; é", min_size=1).map(str.strip).filter(bool), min_size=2, max_size=2))
def test_written_cells_are_no_formulas_and_come_back_as_they_were(file, cells):
    spreadsheet.write_csv(file, ["a", "b"], [cells])
    with file.open(encoding="utf-8") as written:
        assert not any(cell[0] in "=+-@" for cell in list(csv.reader(written))[1])
    assert spreadsheet.read_lines(file, "a table")[1].cells == cells


@given(st.lists(st.text(st.characters(codec="utf-8")), unique=True, min_size=1))
def test_ids_are_safe_names_that_depend_on_the_source_alone(sources):
    ids = tables.photo_ids(pl.Series(sources))
    assert ids.str.contains("^[0-9a-f]{16}$").all() and ids.is_unique().all()
    assert tables.photo_ids(pl.Series(sources[::-1])).equals(ids.reverse())


@given(st.lists(st.sampled_from([b"\t", b"\n", b"\r", b"\0", b"\xff", b"1", b"%", b"ROW", b"ROW\n"]), max_size=12))
def test_each_line_of_metadata_is_a_row_or_is_counted(parts):
    block = b"".join(parts).replace(b"ROW", "\t".join(metadata_row(7, title="smiling").values()).encode())
    written = [line for line in (line.removesuffix(b"\r") for line in block.split(b"\n")) if line]
    good = [
        line
        for line in written
        if line.count(b"\t") in (22, 24) and line[:1].isdigit() and line[-2:] in (b"\t0", b"\t1")
    ]
    lines = rows.Lines(block)
    assert (len(lines), lines.malformed) == (len(good), len(written) - len(good))
    assert lines.whole().to_list() == [line.decode(errors="replace") for line in good]
    assert len(Matcher(["smiling"]).score(rows.postings(rows.parse(lines.whole())))) <= len(good)


@settings(max_examples=150)
@given(st.lists(st.sampled_from(["Black", "hair", "old", "CAFÉ", "cafe\u0301", "髭", "t", *" _,.<>&\né"]), max_size=7))
def test_the_quick_look_at_encoded_text_loses_no_hit(words):
    matcher, title = Matcher(["black hair face", "old", "café hair", "髭"]), quote_plus("".join(words))
    lines = rows.Lines("\t".join(metadata_row(1, title=title, description="hair").values()).encode())
    assert (
        matcher.may_answer(lines.texts()).item() or matcher.score(rows.postings(rows.parse(lines.whole()))).is_empty()
    )


@given(
    st.sampled_from(["seed", "label", "label.k", "train.backbone", "train.backbone.name", "preset", "sources", ""]),
    st.text('[]{}="1.a-, inf'),
)
def test_any_override_is_taken_or_explained(key, value):
    with suppress(UserError):
        assert load_settings(None, [f"{key}={value}"]).sources


UNDER_A_MEMORY_CAP = """
import resource, sys, psutil
from pathlib import Path
from curate import images
from curate.errors import UserError
from curate.labelled.table import read_label_table
from curate.queries.query_file import read_queries
from curate.yfcc.forms import pieces
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 150_000_000,) * 2)
readers = {"table": read_label_table, "queries": read_queries, "image": images.load}
readers["metadata"] = lambda path: [list(piece.blocks()) for piece in pieces(path, path.parent)]
for path in map(Path, sys.argv[1:]):
    try:
        readers[path.suffix[1:]](path)
    except (UserError, images.BadImage) as error:
        print(error)
"""


def test_input_past_a_limit_is_refused_under_a_memory_cap(tmp_path):
    sizes = {"huge.table": 3e9, "one line.table": 1e9, "long.queries": 1e9, "huge.image": 1e9, "one line.metadata": 1e9}
    for name, size in sizes.items():
        with (tmp_path / name).open("wb") as sparse:
            sparse.truncate(int(size))
    (tmp_path / "wide.table").write_text(("a.jpg" + ",1" * 3000 + "\n") * 1500)
    files = [tmp_path / name for name in (*sizes, "wide.table")]
    said = subprocess.check_output([sys.executable, "-c", UNDER_A_MEMORY_CAP, *files], text=True).splitlines()
    causes = ["may have 2.0 GB", "a line of over", "may have 5.0 MB", "too_large", "a line has over", "limit is 2,000"]
    assert [cause in line for cause, line in zip(causes, said, strict=True)] == [True] * 6
