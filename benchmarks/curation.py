"""The curation stages through the command line, each beside its peer."""

import csv
import os
import shutil
import subprocess
import sys

from benchmarks import inputs, nginx
from benchmarks.commands import FACEWINNOW, PEERS, Cost, fresh_workspace, run, show
from benchmarks.timing import seconds_of
from curate import images
from curate.faces.yunet import WEIGHTS
from curate.stage import Result


def _hits(path):
    with path.open() as file:
        return {row["query"]: int(row["hits"]) for row in csv.DictReader(file) if int(row["hits"])}


def _searched(out, source):
    workspace = fresh_workspace(out / "ws", source, "queries", metadata={"folder": "cache"})
    cost = run(FACEWINNOW, "search", workspace)
    return cost, _hits(Result.newest(workspace / "stages/search").folder / "hits.csv")


def search(bench):
    out, workspace = bench.out, bench.out / "ws"
    for rows in (800_000, 8_000_000):
        metadata = inputs.made(out / f"metadata-{rows}", inputs.write_metadata, rows)
        ours, hits = _searched(out, metadata)
        theirs = run(
            bench.peers / "python", PEERS / "duckdb_search.py", metadata, workspace / "queries.csv", out / "hits.csv"
        )
        assert hits == _hits(out / "hits.csv")
        show("search, plain text; DuckDB", rows, ours, theirs)
    show("building the index", rows, run(FACEWINNOW, "search", workspace, "--set", "metadata.index=true"))
    with (workspace / "queries.csv").open("a") as file:
        file.write("young hat face\n")
    show("an edited query, by index", rows, run(FACEWINNOW, "search", workspace))


def packed(bench):
    out = bench.out
    for rows in (200_000, 2_000_000):
        metadata = inputs.made(out / f"metadata-{rows}", inputs.write_metadata, rows)
        parts = inputs.made(out / f"bzip2-{rows}", inputs.write_bzip2_parts, metadata, os.cpu_count())
        database = inputs.made(out / f"database-{rows}.sql", inputs.write_database, metadata)
        for form, source, files in (("bzip2", parts, list(parts.iterdir())), ("SQLite", database, [database])):
            theirs = run(sys.executable, PEERS / "read_only.py", *files)
            show(f"search, {form}; only reading it", rows, _searched(out, source)[0], theirs)


def fetch(bench):
    out, photos = bench.out, inputs.made(bench.out / "textures-1000", inputs.write_textures, 1000)
    with nginx.serving(photos, out / "nginx") as (servers, bundle):
        trusting = os.environ | dict.fromkeys(["REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"], str(bundle))
        trusting |= {"NO_ALBUMENTATIONS_UPDATE": "1", "WANDB_MODE": "disabled"}
        for name, count in [
            ("HTTP", 3000),
            ("HTTP", 30_000),
            ("HTTPS", 300),
            ("HTTPS", 6000),
            ("HTTPS, 50 ms away", 3000),
        ]:
            (urls := out / "urls.txt").write_text(
                "".join(f"{servers[name]}/{n % 1000}.jpg?{n}\n" for n in range(count))
            )
            workspace = fresh_workspace(out / "ws", urls, "search", fetch={"allow_hosts": ["127.0.0.1"]})
            ours = run(FACEWINNOW, "fetch", workspace, env=trusting)
            shutil.rmtree(folder := out / "img2dataset", ignore_errors=True)
            options = {"processes_count": os.cpu_count(), "thread_count": 16, "number_sample_per_shard": count // 6}
            options |= {
                "resize_mode": "no",
                "disable_all_reencoding": True,
                "extract_exif": False,
                "compute_hash": None,
            }
            flags = [f"--{option}={value}" for option, value in options.items()]
            theirs = run(bench.peers / "img2dataset", urls, f"--output_folder={folder}", *flags, env=trusting)
            assert len(list(workspace.glob("photos/*/*.jpg"))) == len(list(folder.glob("*/*.jpg"))) == count
            show(f"fetch, {name}; img2dataset", count, ours, theirs)


def dedup(bench):
    for count in (1000, 10_000):
        photos = inputs.made(bench.out / f"textures-{count}", inputs.write_textures, count)
        ours = run(FACEWINNOW, "dedup", fresh_workspace(bench.out / "ws", photos, "fetch"))
        show("dedup; imagededup", count, ours, run(bench.peers / "python", PEERS / "imagededup_phash.py", photos))


def align(bench):
    for count in (169, 1690):
        photos = inputs.made(bench.out / f"photos-{count}", inputs.write_sample, bench.data / "photos", count)
        workspace = fresh_workspace(bench.out / "ws", photos, "dedup")
        ours = run(FACEWINNOW, "align", workspace)
        bare = subprocess.check_output([sys.executable, PEERS / "bare_yunet.py", WEIGHTS.locate(), photos])
        show("align; bare YuNet", count, ours, Cost(float(bare), 0))
    faces_each = Result.newest(workspace / "stages/align").report.kept / count
    show(
        "align; S3FD and FAN, from 10 photos", count, ours, Cost(count * _face_alignment_seconds(photos, faces_each), 0)
    )


def _face_alignment_seconds(photos, faces_each):
    """For one photo. Untrained weights cost the same as trained ones."""
    import torch
    from face_alignment.detection.sfd.net_s3fd import s3fd
    from face_alignment.models import FAN

    detector, aligner = s3fd().eval(), FAN(4).eval()
    sample = [
        torch.tensor(images.load(path).pixels).permute(2, 0, 1)[None].float()
        for path in sorted(photos.iterdir())[::169]
    ]
    with torch.no_grad():
        aligner(face := torch.rand(1, 3, 256, 256))
        return seconds_of(lambda: [detector(photo) for photo in sample]) / len(sample) + faces_each * seconds_of(
            lambda: aligner(face)
        )
