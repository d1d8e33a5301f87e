import gzip
import json

import pytest

from curate.errors import UserError
from curate.queries import conceptnet, wiktionary
from curate.queries.expand import from_name
from curate.queries.query_file import Query, celeba_attributes, celeba_queries, read_queries
from tests.making import pipeline, write_lines
from tests.server import answer

API = "/query?node=%2Fc%2Fen%2F{}&rel=%2Fr%2FAntonym&other=%2Fc%2Fen&limit=1000"


def texts(workspace):
    return {(query.query, query.polarity, query.origin) for query in read_queries(workspace.queries_file)}


def edge(start, end, weight=1.0):
    nodes = {
        side: {"@id": f"/c/en/{uri}", "term": f"/c/en/{uri.split('/')[0]}"}
        for side, uri in [("start", start), ("end", end)]
    }
    return {**nodes, "weight": weight}


def entry(pos, *senses, antonyms=()):
    senses = [{"glosses": [gloss], "tags": tags, "antonyms": [{"word": word}]} for gloss, word, *tags in senses]
    return json.dumps({"pos": pos, "senses": senses, "antonyms": list(antonyms)}).encode() + b"\n"


def with_dictionaries(tmp_path, server, *attributes):
    urls = {"conceptnet": server.url, "wiktionary": server.url}
    return pipeline(tmp_path, "yfcc", server=server, attributes=list(attributes), queries=urls)


def test_celeba_needs_no_dictionary(tmp_path, server):
    built = with_dictionaries(tmp_path, server)
    built.run("queries")
    assert server.requests == []
    assert len(celeba_attributes()) == 40
    assert 55 <= len(celeba_queries()) == len(texts(built.workspace)) <= 61
    assert ("wide eyes face", "negative", "built-in") in texts(built.workspace)


def test_built_in_attributes_are_celebas(shared):
    assert celeba_attributes() == (shared / "celeba/list_attr_celeba.txt").read_text().splitlines()[1].split()


@pytest.mark.parametrize(
    ("name", "query", "polarity"),
    [
        ("Curly_Hair", "curly hair face", "positive"),
        ("wearingScarf", "scarf face", "positive"),
        ("round-face", "round face", "positive"),
        ("No_Freckles", "freckles face", "negative"),
    ],
)
def test_names_become_phrases(name, query, polarity):
    assert from_name(name, None) == [Query(query, name, polarity, "name")]


def test_the_opposite_is_of_the_sense_that_speaks_of_the_noun(tmp_path, server):
    server.routes["/s/st/straight.jsonl"] = entry("noun", ("A part of a track.", "bend")) + entry(
        "adj", ("Not bent.", "crooked"), ("Of a beard, in slang.", "gay", "slang"), ("Of a beard: not curled.", "curly")
    )
    server.routes["/f/fr/freckles.jsonl"] = entry("noun", ("Spots.", "clearness"))
    built = with_dictionaries(tmp_path, server, "Straight_Beard", "Straight_Nose", "Freckles")
    notes = built.run("queries")["queries"].report.notes
    negatives = {text for text in texts(built.workspace) if text[1] == "negative"}
    assert negatives == {
        ("curly beard face", "negative", "wiktionary"),
        ("crooked nose face", "negative", "wiktionary"),
    }
    assert any(note.startswith("Freckles") and note.endswith("no opposite") for note in notes)


def test_conceptnet_pages_are_followed_and_cached(tmp_path, server):
    first = {"edges": [edge("glad/a", "tall", 9), edge("tall/a", "short")], "view": {"nextPage": "/more"}}
    server.routes[API.format("tall")] = json.dumps(first).encode()
    server.routes["/more"] = json.dumps({"edges": [edge("short/a", "tall")]}).encode()
    server.routes[API.format("odd")] = json.dumps({"error": {"status": 404}}).encode()
    built = with_dictionaries(tmp_path, server, "Tall", "Odd")
    built.run("queries")
    assert ("short face", "negative", "conceptnet") in texts(built.workspace)
    asked = len(server.requests)
    built.run("queries", again=True)
    assert len(server.requests) == asked


def test_a_dictionary_that_is_down_is_named_and_asked_again_later(tmp_path, server):
    server.otherwise = answer(502)
    built = with_dictionaries(tmp_path, server, "Tall", "Odd", "Shy")
    assert "No answer from ConceptNet (HTTP 502)" in " ".join(built.run("queries")["queries"].report.notes)
    assert len(server.requests) == 4  # Each service twice, and then no more.
    server.routes["/t/ta/tall.jsonl"] = entry("adj", ("High.", "short"))
    built.run("queries", again=True)
    assert ("short face", "negative", "wiktionary") in texts(built.workspace)


def test_conceptnet_dump(tmp_path):
    lines = [
        f'/a/x\t/r/Antonym\t/c/en/{a}\t/c/en/{b}\t{{"weight": 1.0}}\n' for a, b in [("shy/a", "bold"), ("bold", "shy")]
    ]
    (tmp_path / "dump.csv.gz").write_bytes(gzip.compress("".join(lines).encode()))
    built = pipeline(tmp_path, "yfcc", attributes=["Shy"], queries={"conceptnet": "dump.csv.gz"})
    built.run("queries")
    assert ("bold face", "negative", "conceptnet") in texts(built.workspace)


def test_real_conceptnet_gives_no_wrong_senses(shared, tmp_path):
    edges = conceptnet.edges_from_dump(shared / "conceptnet/antonym_en.4col.tsv", tmp_path)
    best = {word: conceptnet.antonyms(word, edges)[:1] for word in ("narrow", "young", "heavy", "male", "bald")}
    assert best == {"narrow": ["wide"], "young": ["old"], "heavy": ["light"], "male": ["female"], "bald": []}
    assert not {"gay", "turn"} & set(conceptnet.antonyms("straight", edges))


@pytest.mark.parametrize(("word", "expected"), [("dirty", ["clean"]), ("slow", ["fast"]), ("nearly", [])])
def test_real_wiktionary_entries(shared, word, expected):
    entries = [json.loads(line) for line in (shared / f"wiktionary/kaikki/{word}.jsonl").read_bytes().splitlines()]
    assert wiktionary.antonyms_by_sense(entries, "hair")[1][:1] == expected


def test_edits_survive_a_change_of_attributes(tmp_path):
    built = pipeline(tmp_path, "yfcc", attributes=["Young", "Bald"])
    built.run("queries")
    file = built.workspace.queries_file
    file.write_text(file.read_text().replace("old face", "elderly") + "toddler,Young\n")
    pipeline(tmp_path, "yfcc", attributes=["Young", "Goatee"]).run("queries")
    assert [query.query for query in read_queries(file)] == ["young face", "elderly", "toddler", "goatee face"]


def test_query_file_as_a_spreadsheet_saves_it(tmp_path):
    path = write_lines(
        tmp_path / "q.csv", ["\ufeffMy queries;;", ";;", "Attribute;Query ;Polarity", "Old; young  face;-1"]
    )
    assert read_queries(path) == [Query("young face", "Old", "negative", "user")]


@pytest.mark.parametrize(
    ("line", "cause"), [("a,b,maybe", "line 2: the polarity"), ("?,b,", "line 2: the query has no")]
)
def test_bad_query_lines_are_named(tmp_path, line, cause):
    with pytest.raises(UserError, match=cause):
        read_queries(write_lines(tmp_path / "q.csv", ["query,attribute,polarity", line]))
