"""Planted copies and false merges, beside imagededup's pHash.

python -m benchmarks.dedup DATA OUT [PYTHON_WITH_IMAGEDEDUP]

OUT gets a sheet of the pairs that were merged without being planted, to see whether they are true copies.
"""

import json
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from random import Random

import cv2
import polars as pl
from PIL import Image

from apps.init import init
from apps.pipeline import Pipeline
from benchmarks.planted import COPIES
from curate import images, tables

PER_KIND = 200
PEER = """
import json, sys, time
from imagededup.methods import PHash
started = time.monotonic()
found = PHash(verbose=False).find_duplicates(image_dir=sys.argv[1])
print(json.dumps([found, time.monotonic() - started]))
"""


def plant(data, folder):
    """Every photo, and one copy each of 1,400 that show people. A copy is named KIND+ORIGINAL."""
    folder.mkdir(parents=True)
    random, originals = Random(1), sorted((data / "photos").glob("*/*"))
    for path in originals:
        shutil.copyfile(path, folder / path.name)
    chosen = random.sample([path for path in originals if path.parent.name != "no_face"], PER_KIND * len(COPIES))
    for path, kind in zip(chosen, list(COPIES) * PER_KIND, strict=True):
        (folder / f"{kind}+{path.name}").write_bytes(COPIES[kind](images.load(path).image, random))


def original(name):
    return name.rpartition("+")[2]


def groups(table, column):
    """For each file, the files with which it shares a group."""
    together = defaultdict(set)
    for names in table.drop_nulls(column).group_by(column).agg("name")["name"].to_list():
        for name in names:
            together[name].update(names)
    return together


def repeats_a_face(copy, faces, folder):
    """Whether the dataset has the same face from both the copy and its original.

    Faces are paired by where they stand in the original, so the product's own comparison plays no part.
    """
    boxes = [faces.filter(tables.IS_KEPT, name=name).select(tables.BOX).to_numpy() for name in (copy, original(copy))]
    if not all(map(len, boxes)):
        return False
    inner, outer = (images.load(folder / name).pixels for name in (copy, original(copy)))
    centres = boxes[0][:, :2] + boxes[0][:, 2:] / 2
    match copy.partition("+")[0]:
        case "halved":
            centres *= 2
        case "mirrored":
            centres = centres * [-1, 1] + [outer.shape[1], 0]
        case "bordered":
            centres -= (inner.shape[1] - outer.shape[1]) / 2
        case "cropped":
            centres += cv2.minMaxLoc(cv2.matchTemplate(outer, inner, cv2.TM_SQDIFF))[2]
    return any((abs(centre - box[:2] - box[2:] / 2) < box[2:] / 2).all() for centre in centres for box in boxes[1])


def wrongly_merged(table, column, key):
    """Pairs of the dropped and the kept row, from photos that are not each other's planted copies."""
    pairs = table.filter(reason="duplicate").join(table, left_on=column, right_on=key)
    return pairs.filter(pl.col("name").str.extract("([^+]*)$") != pl.col("name_right").str.extract("([^+]*)$"))


def sheet(root, pairs, column, path):
    page = Image.new("RGB", (1280, 128 * (len(pairs) // 5 + 1)), "white")
    for number, files in enumerate(pairs.select(column, f"{column}_right").iter_rows()):
        for side, file in enumerate(files):
            page.paste(
                images.load(root / file).image.resize((124, 124)),
                (256 * (number % 5) + 124 * side, 128 * (number // 5)),
            )
    page.save(path)


def tables_of(workspace, *sources):
    results = Pipeline(init(workspace, [str(source) for source in sources]).root).run("align")
    name = pl.col("source").str.extract("([^/]*)$")
    photos = tables.read(results["dedup"].folder / "photos.parquet").with_columns(name=name)
    return photos, tables.read(results["align"].folder / "faces.parquet").with_columns(name=name), results


def main(data, out, peer=None):
    plant(data, out / "photos")
    photos, faces, results = tables_of(out / "ws", out / "photos")
    found, seconds = {}, None
    if peer:
        found, seconds = json.loads(subprocess.check_output([peer, "-c", PEER, out / "photos"]).splitlines()[-1])
    as_photo, as_face = groups(photos, "photo_group"), groups(faces, "face_group")

    print(f"\n{'copy':<12}{'by photo':>10}{'or face':>10}{'no repeat':>11}{'imagededup':>12}")
    for kind in [*COPIES, "all"]:
        copies = [name for name in photos["name"] if "+" in name and kind in ("all", name.partition("+")[0])]
        by_photo = [original(name) in as_photo[name] for name in copies]
        caught = [original(name) in as_photo[name] | as_face[name] for name in copies]
        clean = [not repeats_a_face(name, faces, out / "photos") for name in copies]
        by_peer = [original(name) in found.get(name, []) for name in copies]
        shares = (f"{sum(column) / len(copies):.1%}" for column in (by_photo, caught, clean, by_peer))
        print("{:<12}{:>10}{:>10}{:>11}{:>12}".format(kind, *shares))

    celeba = tables_of(out / "celeba", f"aligned:{data / 'celeba'}")[1]
    for what, table, workspace, group, key, file in [
        ("photos", photos, "ws", "photo_group", "photo_id", "file"),
        ("web faces", faces.drop_nulls("crop"), "ws", "face_group", "face_id", "crop"),
        ("CelebA faces", celeba, "celeba", "face_group", "face_id", "crop"),
    ]:
        pairs = wrongly_merged(table, group, key)
        sheet(out / workspace, pairs, file, out / f"merged {what}.png")
        print(f"{what} merged with one that was not planted: {len(pairs)} of {len(table):,}")
    if peer:
        others = sum(any(original(other) != original(name) for other in near) for name, near in found.items())
        print(f"imagededup paired {others} photos with one that was not planted")
        print(f"Seconds for the photos: {results['dedup'].seconds:.1f}; imagededup: {seconds:.1f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), Path(sys.argv[2]).absolute(), *sys.argv[3:])
