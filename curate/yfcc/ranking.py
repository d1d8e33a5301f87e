"""Which photos answer a query, and how well."""

import re
from collections.abc import Collection, Sequence

import polars as pl

from curate.settings import SearchSettings
from curate.yfcc.rows import words_of

_BEFORE = r"(?:\b|%[0-9a-f]{2})"


class Matcher:
    """A photo answers a query if it has more than half of the query's words, "face" aside.

    Requiring every word finds next to nothing. Instead the score rises with each word, twice as much in
    the title or tags as in the description, and again if the words stand together or "face" is there.
    """

    def __init__(self, queries: Sequence[str]) -> None:
        split = words_of(pl.Series(queries)).list.filter(pl.element() != "").to_list()
        terms = []
        anchors: set[str] = set()
        for query, words in zip(queries, split, strict=True):
            own = sorted({word for word in words if word != "face"} or set(words), key=lambda w: (-len(w), w))
            needed = len(own) // 2 + 1
            terms += [(query, word, len(own), needed) for word in own]
            # A hit cannot lack all of these, and long words are the rare ones.
            anchors.update(own[: len(own) - needed + 1])
        schema = {"query": pl.String, "word": pl.String, "words": pl.UInt32, "needed": pl.UInt32}
        self.terms = pl.DataFrame(terms, schema=schema, orient="row")
        self.words = sorted({*self.terms["word"], "face"})
        alone = self.terms.filter(needed=1)["word"].to_list()
        self.any_anchor = _any_of(anchors, after=r"[\x00-/:-@\[-`{-~]")
        # Two words beyond ASCII may leave overlapping traces, so one is enough.
        self.any_whole_query = _any_of([*alone, *(word for word in self.words if not word.isascii())], _BEFORE)
        self.any_word = _any_of(self.terms["word"].to_list(), _BEFORE)

    def may_answer(self, texts: pl.Series) -> pl.Series:
        """Which rows may answer a query, found without decoding their texts. A quick look comes before a close one."""
        is_possible = texts.str.contains(self.any_anchor)
        some = texts.filter(is_possible).str.replace_all("_", "+", literal=True)
        has_enough = some.str.contains(self.any_whole_query) | (some.str.count_matches(self.any_word) > 1)
        return is_possible.scatter(is_possible.arg_true(), has_enough)

    def score(self, postings: pl.DataFrame) -> pl.DataFrame:
        """`row`, `query` and `score` of each hit."""
        postings = postings.filter(pl.col("word").is_in(self.words))
        firsts = postings.sort("prominent", "place", descending=[True, False]).unique(["row", "word"], keep="first")
        with_face = firsts.filter(pl.col("word") == "face")["row"]
        found, prominent, place = pl.len(), pl.col("prominent"), pl.col("place")
        together = (place.max() - place.min() < found) & (prominent.min() == prominent.max())
        return (
            firsts.join(self.terms, on="word")
            .group_by("row", "query", "words", "needed")
            .agg(found=found, weight=found + prominent.sum(), together=together)
            .filter(pl.col("found") >= pl.col("needed"))
            .select(
                "row",
                "query",
                score=pl.col("weight") / pl.col("words")
                + pl.col("together")
                + pl.col("row").is_in(with_face.implode()),
            )
        )


def _any_of(words: Collection[str], before: str = "", after: str = r"\b") -> str:
    """A pattern that a form-encoded text with one of these words must match. Only ASCII survives the encoding."""
    plain = sorted({word for word in words if word.isascii()})
    traces = {max(re.findall("[a-z0-9]+", word), key=len, default="%[c-f]") for word in words if not word.isascii()}
    whole = [f"{before}(?:{'|'.join(plain)}){after}"] if plain else []
    return f"(?i-u:{'|'.join([*whole, *sorted(traces)]) or '^$'})"


def capped(hits: pl.DataFrame, settings: SearchSettings) -> pl.DataFrame:
    """The best hits of each query, best first. Capping part of the hits early gives the same in the end."""
    # Ids grow with time, so ties are broken by a scrambled id.
    scrambled = pl.col("photoid") % 2**31 * 1_103_515_245 % 2**31
    # One query at a time, and only the columns that rank: each step copies what it is given.
    best = [
        part.sort(-pl.col("score"), scrambled, "photoid")
        .unique("photoid", maintain_order=True)
        .filter(pl.col("index").cum_count().over("uid") <= settings.per_owner)
        .head(settings.per_query)["index"]
        for _, part in hits.select("query", "score", "photoid", "uid").with_row_index().group_by("query")
    ]
    return hits[pl.concat(best)] if best else hits
