"""One query that decodes every row and gives the same hits: duckdb_search.py METADATA QUERIES.csv OUT.csv"""

import csv
import re
import sys

import duckdb

metadata, queries, out = sys.argv[1:]
terms, rarest = [], set()
with open(queries) as file:  # noqa: PTH123
    for query in {row["query"] for row in csv.DictReader(file)}:
        words = sorted(set(re.findall(r"[^\W_]+", query.lower())) - {"face"}, key=len, reverse=True)
        terms += [(query, word, len(words) // 2 + 1) for word in words]
        rarest.update(words[: len(words) - len(words) // 2])
duckdb.execute("create table terms (query text, word text, needed int)")
duckdb.executemany("insert into terms values (?, ?, ?)", terms)
duckdb.sql(
    r"""
    with decoded as (
        select column00 as id,
            lower(url_decode(replace(concat_ws(' ', column06, column07, column08), '+', ' '))) as text
        from read_csv($metadata, delim = '\t', header = false, quote = '', escape = '', all_varchar = true)
        where column22 = '0'
    ), words as (
        select id, unnest(string_split(regexp_replace(text, '[^\pL\pN ]+', ' ', 'g'), ' ')) as word
        from decoded where regexp_matches(text, $rarest)
    )
    select query, count(*) as hits from (
        select query from words join terms using (word) group by id, query, needed having count(distinct word) >= needed
    ) group by query
    """,
    params={"metadata": metadata, "rarest": rf"\b(?:{'|'.join(rarest)})\b"},
).write_csv(out)
