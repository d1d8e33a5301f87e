"""Every stage beside its peer, on a small and a large input: `make bench`, or `make bench ONLY="fetch dedup"`."""

import argparse
from pathlib import Path

from benchmarks import curation, learning, pairs

BENCHMARKS = {
    function.__name__: function
    for function in (
        *(curation.search, curation.packed, curation.fetch, curation.dedup, pairs.pairing, curation.align),
        *(learning.training, learning.labeler, learning.boxes, learning.predict, learning.stages),
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("--data", "--peers", "--out"):
        parser.add_argument(option, type=lambda path: Path(path).absolute(), required=True)
    parser.add_argument("only", nargs="*", help=", ".join(BENCHMARKS))
    bench = parser.parse_args()
    if unknown := set(bench.only) - set(BENCHMARKS):
        parser.error(f"choose among {', '.join(BENCHMARKS)}, and not {unknown.pop()}")
    bench.out.mkdir(parents=True, exist_ok=True)
    print(f"{'work; peer: size':<58}{'ours':>12}{'peer':>12}{'ratio':>9}")
    for name in bench.only or BENCHMARKS:
        BENCHMARKS[name](bench)
