"""Generates the benchmarks' inputs, once for each size."""

import bz2
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import cv2
import numpy as np

from apps.demo.web import metadata_row
from curate.labelled.crops import locate_images
from curate.labelled.layout import LabelledSet
from curate.labelled.table import read_label_table
from curate.queries.query_file import celeba_queries
from curate.spreadsheet import write_csv
from curate.yfcc.forms import COLUMNS

VOCABULARY = 200_000


def made(path, write, *arguments):
    if not path.exists():
        unfinished = path.with_name("unfinished")
        shutil.rmtree(unfinished) if unfinished.is_dir() else unfinished.unlink(missing_ok=True)
        write(unfinished, *arguments)
        unfinished.rename(path)
    return path


def write_metadata(path, rows):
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


def write_bzip2_parts(folder, metadata, parts):
    folder.mkdir()
    lines = metadata.read_bytes().splitlines(keepends=True)

    def write(part):
        (folder / f"yfcc100m_dataset-{part}.bz2").write_bytes(bz2.compress(b"".join(lines[part::parts])))

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, range(parts)))


def write_database(path, metadata):
    with closing(sqlite3.connect(path)) as database, database, metadata.open() as lines:
        database.execute(f"create table yfcc100m_dataset (photoid integer primary key, {', '.join(COLUMNS[1:])})")
        rows = (line.rstrip("\n").split("\t") for line in lines)
        database.executemany(f"insert into yfcc100m_dataset values ({', '.join('?' * len(COLUMNS))})", rows)


def write_textures(folder, count):
    """Different pictures of Flickr's 500x375, with detail at every scale and so a photo's 60 kB or so."""
    folder.mkdir()

    def write(number):
        random, picture = np.random.default_rng(number), np.full((3, 4, 3), 128, np.float32)
        for width, strength in ((5, 40), (16, 20), (62, 12), (250, 9)):
            picture = cv2.resize(picture, (width, width * 3 // 4), interpolation=cv2.INTER_CUBIC)
            picture += strength * random.standard_normal((*picture.shape[:2], 3 if width < 20 else 1), np.float32)
        cv2.imwrite(str(folder / f"{number}.jpg"), cv2.resize(picture.clip(0, 255).astype(np.uint8), (500, 375)))

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, range(count)))


def write_sample(folder, photos, count):
    """Evenly spaced files of a folder."""
    folder.mkdir()
    files = sorted(photos.rglob("*.jpg"))
    for number in range(count):
        shutil.copy(files[number * len(files) // count], folder / f"{number}.jpg")


def write_labelled(folder, celeba, count):
    """CelebA's last faces, with their labels."""
    folder.mkdir()
    table = read_label_table(LabelledSet(celeba).table)
    for path in locate_images(table.files[-count:], celeba):
        shutil.copy(path, folder)
    rows = zip(table.files[-count:], table.labels[-count:].astype(int).tolist(), strict=True)
    write_csv(folder / "labels.csv", ["file", *table.attributes], ([file, *labels] for file, labels in rows))
