"""Scans and index look-ups of generated metadata, through the command line.

python -m benchmarks.search OUT ROWS
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from apps.demo.web import metadata_row
from apps.init import init
from curate.queries.query_file import celeba_queries

VOCABULARY = 200_000


def generate(path, rows):
    """Words follow Zipf's law, with the queries' among the 100th to 20,000th commonest. Lengths are YFCC's."""
    random = np.random.default_rng(0)
    letters = np.array(list("etaoinshrdlucmfwypvbgk"))
    words = np.array(["".join(random.choice(letters, random.integers(3, 10))) for _ in range(VOCABULARY)], dtype=object)
    wanted = sorted({word for query in celeba_queries() for word in query.query.replace("'", " ").split()})
    words[np.geomspace(100, 20_000, len(wanted)).astype(int)] = random.permutation(wanted)
    with path.open("w") as file:
        for start in range(0, rows, 10_000):
            stream = iter(words[(VOCABULARY ** random.random(1_500_000)).astype(int) - 1])
            counts = random.geometric([1 / 3, 1 / 50, 1 / 8], (10_000, 3)) * (
                random.random((10_000, 3)) > [0.04, 0.73, 0.41]
            )
            for number, lengths in enumerate(counts.tolist(), start):
                title, description, tags = ([next(stream) for _ in range(length)] for length in lengths)
                photo_id, owner = 10**9 + number * 7919 % 10**9, f"{number * 31 % 580_000 + 10**7}@N00"
                secret = f"{number * 2654435761**2 % 16**10:010x}"
                row = metadata_row(
                    photo_id,
                    uid=owner,
                    unickname=words[int(owner[:8]) % VOCABULARY],
                    datetaken="2009-04-12 15:04:11.0",
                    dateuploaded=str(1_239_570_000 + number),
                    capturedevice="Canon+EOS+DIGITAL+REBEL+XT",
                    title="+".join(title),
                    description="+".join(description),
                    usertags=",".join(tags),
                    pageurl=f"http://www.flickr.com/photos/{owner}/{photo_id}/",
                    downloadurl=f"http://farm4.staticflickr.com/{number % 9000}/{photo_id}_{secret}.jpg",
                    licensename="Attribution-NonCommercial-ShareAlike License",
                    serverid=str(number % 9000),
                    secret=secret,
                )
                file.write("\t".join(row.values()) + "\n")


def search(workspace, *overrides):
    """Seconds and peak memory in GB."""
    command = [Path(sys.executable).with_name("facewinnow"), "search", workspace.root, "--set=metadata.folder=cache"]
    started = time.monotonic()
    process = subprocess.Popen([*command, *(f"--set={override}" for override in overrides)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.monotonic() - started, usage.ru_maxrss / 1e6


def edit(workspace, query):
    with workspace.queries_file.open("a") as file:
        file.write(f"{query}\n")


def main(out, rows):
    out.mkdir(parents=True, exist_ok=True)
    if not (metadata := out / f"metadata-{rows}").exists():
        generate(metadata, rows)
    shutil.rmtree(out / "ws", ignore_errors=True)
    workspace = init(out / "ws", [str(metadata)])
    print(f"{rows:,} rows, {metadata.stat().st_size / 1e9:.2f} GB")

    def report(what, seconds, memory):
        print(f"{what:<28}{seconds:>8.1f} s{rows / seconds:>14,.0f} rows/s{memory:>7.2f} GB", flush=True)
        return seconds

    scan = report("scan", *search(workspace))
    report("building the index", *search(workspace, "metadata.index=true"))
    edit(workspace, "young hat face")
    edited = report("an edited query, by index", *search(workspace))
    anew = report("all queries, by index", *search(workspace, "search.per_query=19999"))
    size = sum(path.stat().st_size for path in (workspace.root / "cache").glob("*/*"))
    print(f"The index is {size / metadata.stat().st_size:.0%} of the metadata")
    print(f"Faster than the scan: {scan / edited:.1f}x for an edit, {scan / anew:.1f}x for all queries")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), int(sys.argv[2]))
