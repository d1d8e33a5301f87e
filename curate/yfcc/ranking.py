"""Which photos answer a query, and how well."""

import re
from collections.abc import Sequence

import polars as pl

from curate.settings import SearchSettings
from curate.yfcc.rows import words_of


class Matcher:
    """A photo answers a query if it has more than half of the query's words, "face" aside.

    Requiring every word finds next to nothing. Instead the score rises with each word, twice as much in
    the title or tags as in the description, and again if the words stand together or "face" is there.
    """

    def __init__(self, queries: Sequence[str]) -> None:
        split = pl.DataFrame({"query": queries}).select(words_of(pl.col("query")))["query"].to_list()
        terms = []
        self.anchors: set[str] = set()
        for query, words in zip(queries, split, strict=True):
            own = sorted({word for word in words if word != "face"} or set(words), key=lambda w: (-len(w), w))
            needed = len(own) // 2 + 1
            terms += [(query, word, len(own), needed) for word in own]
            # A hit cannot lack all of these, and long words are the rare ones.
            self.anchors.update(own[: len(own) - needed + 1])
        schema = {"query": pl.String, "word": pl.String, "words": pl.UInt32, "needed": pl.UInt32}
        self.terms = pl.DataFrame(terms, schema=schema, orient="row")
        self.words = sorted({*self.terms["word"], "face"})

    def candidates(self, lines: pl.Series) -> pl.Series:
        """Leave out the lines that cannot answer any query, without decoding them."""
        patterns = sorted(map(_as_encoded, self.anchors))
        return lines.filter(lines.str.contains(f"(?i-u:{'|'.join(patterns)})"))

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


def _as_encoded(word: str) -> str:
    """A pattern that a form-encoded line with this word must match. Only ASCII survives the encoding."""
    if word.isascii():
        return rf"{word}[\t\x20-\x2f\x3a-\x40\x5b-\x60\x7b-\x7e]"
    return max(re.findall("[a-z0-9]+", word), key=len, default="%[c-f]")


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
