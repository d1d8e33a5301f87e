"""Only reads metadata, on all cores: read_only.py FILE.sql, or read_only.py FILE.bz2..."""

import bz2
import os
import sqlite3
import sys
from collections import deque
from multiprocessing import Pool


def unpack(path):
    with bz2.open(path) as file:
        while file.read(1 << 22):
            pass


def select(part):
    database, cores = sqlite3.connect(sys.argv[1]), os.cpu_count()
    low, high = (database.execute(f"select {end}(rowid) from yfcc100m_dataset").fetchone()[0] for end in ("min", "max"))
    borders = [low + (high + 1 - low) * number // cores for number in (part, part + 1)]
    columns = "photoid, uid, unickname, title, description, usertags, pageurl, downloadurl, licenseurl, marker"
    deque(database.execute(f"select {columns} from yfcc100m_dataset where rowid >= ? and rowid < ?", borders), 0)


if __name__ == "__main__":
    with Pool() as pool:
        pool.map(*((select, range(os.cpu_count())) if sys.argv[1].endswith(".sql") else (unpack, sys.argv[1:])))
