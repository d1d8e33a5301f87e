"""Confirms the pairs that hashes propose, and groups the copies."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from curate.dedup.pairs import as_codes, near_pairs
from curate.files import digest
from curate.ledger import Ledger
from curate.stage import Job
from curate.tables import Row

Check = Callable[[Row, Row, bool], bool]  # Two images, and whether to mirror the second.


class CopyFinder:
    """Finds copies among tables of `hash`, `content` and what the check reads. No pair is compared twice."""

    def __init__(self, job: Job, same: Check, radius: int) -> None:
        self.ledger = Ledger(job.store("comparisons", same.__name__), {"same": pl.Boolean})
        self.same, self.radius, self.executor = same, radius, job.executor

    def between(self, queries: pl.DataFrame, known: pl.DataFrame) -> pl.DataFrame:
        """The row numbers `query` and `known` of each confirmed pair."""
        if queries.is_empty() or known.is_empty():
            return pl.DataFrame(schema={"query": pl.Int64, "known": pl.Int64})
        proposed = near_pairs(as_codes(queries["hash"]), as_codes(known["hash"]), self.radius)
        if queries is known:
            proposed[:, :2].sort(axis=1)
            proposed = np.unique(proposed[proposed[:, 0] != proposed[:, 1]], axis=0)
        query, other, mirrored = proposed.T
        keys = map(digest, queries["content"][query], known["content"][other], mirrored.tolist())
        pairs = pl.DataFrame(
            {
                "query": query,
                "known": other,
                "mirrored": mirrored,
                "first": queries.drop("hash").to_struct()[query],
                "second": known.drop("hash").to_struct()[other],
                "key": pl.Series(list(keys), dtype=pl.String),
            }
        )
        verdicts = self.ledger.complete(pairs, partial(_compare, self.same), self.executor, "Comparing", "pairs")
        return pairs.join(verdicts.filter("same"), on="key", how="semi", maintain_order="left").select("query", "known")

    def best_copies(self, best_first: pl.DataFrame) -> NDArray[np.int64]:
        """For each row, the first row of its group of copies."""
        from scipy.sparse import coo_array  # Not above, where every worker would wait for it.
        from scipy.sparse.csgraph import connected_components

        if best_first.is_empty():
            return np.zeros(0, dtype=np.int64)
        pairs = self.between(best_first, best_first).to_numpy().reshape(-1, 2)
        graph = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(best_first),) * 2)
        groups = connected_components(graph, directed=False)[1]
        return np.asarray(np.unique(groups, return_index=True)[1][groups])


def _compare(same: Check, pairs: Sequence[Row]) -> list[Row]:
    return [{"key": pair["key"], "same": same(pair["first"], pair["second"], bool(pair["mirrored"]))} for pair in pairs]
