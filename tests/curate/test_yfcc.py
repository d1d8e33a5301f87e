import bz2
import gzip
import hashlib
import io
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from random import Random
from unittest.mock import patch
from urllib.parse import quote_plus, unquote_plus

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from apps.demo.web import metadata_row
from curate.errors import UserError
from curate.yfcc import bzip2, forms, rows, search
from curate.yfcc.database import download_database
from curate.yfcc.urls import commons_key, mirrors
from tests.making import pipeline, read_csv, table_of, write_lines, write_metadata


def searched(root, *sources, queries=("smiling face",), **settings):
    root.mkdir(exist_ok=True)
    built = pipeline(root, *sources, attributes=["Smiling"], **settings)
    built.run("queries")
    write_lines(built.workspace.queries_file, ["query", *queries])
    return built.run("search")


def ids(results):
    return [int(url.split("/")[-1].split("_")[0]) for url in table_of(results, "search")["source"]]


def titled(tmp_path, *titles):
    listed = [metadata_row(number, title=quote_plus(title)) for number, title in enumerate(titles)]
    return write_metadata(tmp_path / "metadata", listed)


def random_rows(count):
    random, words = Random(0), ["smiling", "Face", "black", "hair", "café", "cat", "the", "surface"]

    def text(most):
        return quote_plus(" ".join(random.choices(words, k=random.randint(0, most))))

    return [
        metadata_row(
            n, title=text(2), description=text(4), usertags=f"{text(1)},{text(2)}", marker=str(int(n % 50 == 0))
        )
        for n in range(count)
    ]


def write_database(path, listed):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(
            f"create table yfcc100m_dataset (photoid integer primary key, {', '.join(forms.COLUMNS[1:])} integer)"
        )
        database.executemany(
            f"insert into yfcc100m_dataset values ({', '.join('?' * 23)})", [list(r.values()) for r in listed]
        )
    return path


@pytest.mark.parametrize(
    ("url", "key"),
    [
        ("http://farm8.staticflickr.com/7205/6985418911_df7747990d.jpg", "4e2f7a26a1dfbf165a7e30bdabf7e72a"),
        ("http://farm9.staticflickr.com/8003/7369165948_b065fd1063.jpg", "52df6d64d56866f1dafe6e5847ff"),
    ],
)
def test_commons_keys_and_mirrors(url, key):
    assert commons_key(url) == key
    assert mirrors(url, "C", "F/") == [f"C/{key[:3]}/{key[3:6]}/{key}.jpg", "F/" + url.split("/", 3)[3]]


@given(st.lists(st.text(st.characters(exclude_characters="\0", codec="utf-8")).map(quote_plus) | st.text("%=+a4F\n_ ")))
def test_decoding_agrees_with_the_standard_library(encoded):
    assert rows.decode(pl.Series(encoded, dtype=pl.String)).to_list() == [unquote_plus(text) for text in encoded]


def test_every_form_gives_the_same_photos(tmp_path, monkeypatch):
    monkeypatch.setattr(forms, "BLOCK_BYTES", 20_000)
    monkeypatch.setattr(search, "HITS_BETWEEN_CAPS", 30)
    monkeypatch.setattr(forms, "PIECE_BYTES", 70_000)
    listed = random_rows(600)
    plain = write_metadata(tmp_path / "plain", listed)
    wide = [{"line": str(n), "photoid": row["photoid"], "hash": "ab", **row} for n, row in enumerate(listed[::-1])]
    (tmp_path / "wide.bz2").write_bytes(bz2.compress(write_metadata(tmp_path / "wide", wide).read_bytes()[:-1]))
    (tmp_path / "crlf").write_bytes(plain.read_bytes().replace(b"\n", b"\r\n"))
    (tmp_path / "sql.gz").write_bytes(gzip.compress(write_database(tmp_path / "sql", listed).read_bytes()))
    (tmp_path / "parts").mkdir()
    for part in range(3):
        write_metadata(tmp_path / "parts" / f"yfcc100m_dataset-{part}", listed[part::3])

    def outcome(name, index=False):
        results = searched(
            tmp_path / f"ws-{name}-{index}",
            tmp_path / name,
            queries=["smiling face", "black hair face", "Café"],
            search={"per_query": 40, "per_owner": 3},
            metadata={"index": index},
        )
        return table_of(results, "search").to_dicts(), results["search"].report

    photos, report = outcome("plain")
    assert report.read == 600 and len(photos) > 40 and {"video", "no_match", "over_cap"} == report.dropped.keys()
    assert max(Counter(photo["owner"] for photo in photos).values()) == 3
    for name in ("wide.bz2", "crlf", "sql", "sql.gz", "parts"):
        assert outcome(name) == (photos, report), name
    assert outcome("plain", index=True) == (photos, report)


def test_metadata_is_found_among_many_other_files(tmp_path):
    (folder := tmp_path / "downloads").mkdir()
    for number in range(41):
        write_lines(folder / f"note{number}.txt", ["text"])
    write_metadata(folder / "yfcc100m_dataset-0", [metadata_row(1, title="smiling")])
    assert ids(searched(tmp_path / "ws", folder)) == [1]


def test_edited_queries_are_answered_from_the_index(tmp_path, monkeypatch):
    metadata = titled(tmp_path, "smiling", "a cat")
    assert ids(searched(tmp_path / "ws", metadata, metadata={"index": True})) == [0]
    monkeypatch.delattr(forms, "pieces")
    assert ids(searched(tmp_path / "ws", metadata, queries=["cat"])) == [1]


def test_whole_words_in_any_field(tmp_path):
    listed = [
        metadata_row(1, title="%22SMILING%22"),
        metadata_row(2, usertags="cat,smiling+girl"),
        metadata_row(3, description="line%0A%3Cb%3Esmiling%3C%2Fb%3E"),
        metadata_row(4, title="unsmiling+face"),
        metadata_row(5, title="smiling%C3%A9"),
        metadata_row(6, description=quote_plus('<a href="http://x/smiling">link</a>')),
        metadata_row(7, unickname="smiling", machinetags="smiling"),
    ]
    assert sorted(ids(searched(tmp_path / "ws", write_metadata(tmp_path / "m", listed)))) == [1, 2, 3]


def test_ranking(tmp_path):
    metadata = titled(tmp_path, "black cat", "black dress, red hair", "black hair and a face", "black hair")
    assert ids(searched(tmp_path / "ws", metadata, queries=["black hair face"])) == [2, 3, 1]


def test_a_long_query_needs_only_most_of_its_words(tmp_path):
    metadata = titled(tmp_path, "5 o'clock shadow", "five o'clock shadow", "a shadow on a face")
    assert ids(searched(tmp_path / "ws", metadata, queries=["five o'clock shadow face"])) == [1, 0]


def test_a_photo_keeps_all_its_queries_and_its_credit_but_no_place(tmp_path):
    row = metadata_row(6, title="Young+%26+smiling", longitude="12.3456", latitude="65.4321")
    results = searched(tmp_path / "ws", write_metadata(tmp_path / "m", [row]), queries=["young", "smiling", "old"])
    (photo,) = table_of(results, "search").to_dicts()
    assert {query["query"] for query in photo["queries"]} == {"young", "smiling"}
    assert (photo["title"], photo["licence"], photo["owner_name"]) == ("Young & smiling", "CC BY 2.0", "Painter 6")
    assert [row["hits"] for row in read_csv(results["search"].folder / "hits.csv")] == ["1", "1", "0"]
    assert not any("12.3456" in str(pl.read_parquet(file).rows()) for file in tmp_path.glob("ws/**/*.parquet"))


def test_licences_and_malformed_rows_are_counted(tmp_path):
    metadata = titled(tmp_path, *["smiling"] * 6)
    metadata.write_bytes(b"1\t2\0\t3\n\xff\xfe\n" + metadata.read_bytes())
    report = searched(tmp_path / "ws", metadata, search={"licences": ["by", "by-sa"]})["search"].report
    assert (report.kept, report.dropped) == (2, {"licence": 4, "malformed": 2})


def test_a_pilot_takes_from_every_query(tmp_path):
    results = searched(tmp_path / "ws", titled(tmp_path, *["cat"] * 20, "dog"), queries=["cat", "dog"], limit=2)
    assert 20 in ids(results)[:2]
    assert results["search"].report.dropped == {"past_limit": 19}


def test_errors_say_what_to_do(tmp_path):
    with pytest.raises(UserError, match=r"No photo was found among 1 rows.*queries\.csv"):
        searched(tmp_path / "a", titled(tmp_path, "cat"))
    cut = tmp_path / "yfcc100m_dataset-0.bz2"
    cut.write_bytes(bz2.compress(write_metadata(tmp_path / "m", random_rows(100)).read_bytes())[:-20])
    with pytest.raises(UserError, match="Download it again"):
        searched(tmp_path / "b", cut)


def ranged(content, at_most):
    def route(handler):
        start = int(handler.headers.get("Range", "bytes=0-")[6:-1])
        handler.answer(
            206 if "Range" in handler.headers else 200,
            content[start : start + at_most],
            Content_Length=len(content) - start,
        )
        handler.close_connection = True

    return route


def test_the_public_database_is_downloaded_with_resume(tmp_path, server, capsys):
    content = write_database(tmp_path / "sql", random_rows(2000)).read_bytes()
    server.routes["/metadata.sql"] = ranged(content, at_most=200_000)
    md5 = {"md5": hashlib.md5(content).hexdigest()}
    assert ids(searched(tmp_path / "ws", "yfcc", server=server, metadata=md5))
    starts = [int(request.headers["Range"][6:-1]) for request in server.requests if request.method == "GET"]
    assert len(starts) > 1 and starts == sorted(set(starts))
    assert f"has {len(content) / 1e6:.1f} MB" in capsys.readouterr().out


def test_a_database_too_large_for_the_disk_is_not_begun(tmp_path, server):
    size = shutil.disk_usage(tmp_path).total * 2
    server.routes["/db"] = lambda handler: handler.answer(200, Content_Length=size)
    with pytest.raises(UserError, match=r"metadata\.folder"):
        download_database(f"{server.url}/db", "", tmp_path)
    assert server.fetched() == []


def test_a_damaged_database_is_not_kept(tmp_path, server):
    server.routes["/db"] = b"something else"
    with pytest.raises(UserError, match="MD5"):
        download_database(f"{server.url}/db", "0" * 32, tmp_path)
    assert not list(tmp_path.glob("yfcc*"))


@given(st.lists(st.binary(max_size=40)), st.integers(1, 60), st.integers(1, 60), st.sampled_from(["", "bz2", "gz"]))
def test_pieces_hold_each_line_once(tmp_path_factory, parts, piece, block, packing):
    content, path = b"1" + b"\n".join(parts), tmp_path_factory.mktemp("pieces") / "metadata"
    streams = b"".join(bz2.compress(content[start : start + 30]) for start in range(0, len(content), 30))
    path.write_bytes({"": content, "bz2": streams, "gz": gzip.compress(content)}[packing])
    with patch.multiple(forms, PIECE_BYTES=piece * (16 if packing else 1), BLOCK_BYTES=8 + block):
        blocks = [block for each in forms.pieces(path, path.parent) for block in each.blocks()]
    assert b"".join(blocks) == content
    assert all(block.endswith(b"\n") for block in list(filter(None, blocks))[:-1])


def test_bzip2_blocks_are_found_at_every_bit_and_damage_is_noticed(tmp_path):
    content = Random(0).randbytes(3_000_000)
    packed = bz2.compress(content, 1)
    blocks = list(bzip2.unpack_from(io.BytesIO(packed), 0))
    assert len(blocks) > 25 and b"".join(block for _, block in blocks) == content
    assert list(bzip2.unpack_from(io.BytesIO(packed), blocks[20][0] + 1)) == blocks[21:]
    for damaged in (packed[:50_000] + b"xx" + packed[50_002:], packed[:-30]):
        (tmp_path / "m").write_bytes(damaged)
        with pytest.raises(UserError, match="Download it again"):
            [list(piece.blocks()) for piece in forms.pieces(tmp_path / "m", tmp_path)]


def test_an_interrupted_scan_repeats_one_piece(tmp_path, monkeypatch):
    monkeypatch.setattr(forms, "PIECE_BYTES", 20_000)
    metadata, read, blocks = write_metadata(tmp_path / "m", random_rows(300)), [], forms.Piece.blocks

    def interrupted_once(piece):
        read.append(piece.number)
        if len(read) == 3:
            raise KeyboardInterrupt
        return blocks(piece)

    monkeypatch.setattr(forms.Piece, "blocks", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        searched(tmp_path / "ws", metadata)
    assert searched(tmp_path / "ws", metadata)["search"].report.read == 300
    assert read[:5] == [0, 1, 2, 2, 3]
