"""The record of people's verdicts. It cannot be recomputed, so it is only ever added to, and `forget` alone deletes."""

import sqlite3
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from curate.errors import UserError
from curate.files import digest
from curate.workspace import Workspace

# A web face is known by its photo's content, its box in shares of that photo, and its hash; a labelled one by its file.
IDENTITY = ("face_id", "photo_id", "content", "left", "top", "right", "bottom", "hash", "labelled_file")
_COLUMNS = ", ".join(f'"{name}"' for name in IDENTITY)
_TABLES = f"""
create table if not exists actions (id integer primary key, time, kind, attribute, value, faces);
create table if not exists faces ({_COLUMNS}, primary key (face_id)) without rowid;
create table if not exists marks (action, face_id, primary key (action, face_id)) without rowid;
"""


class Kind(StrEnum):
    LABEL = "label"  # The value is 1, 0, or null for "cannot tell".
    REJECT = "reject"
    KEEP = "keep"  # Takes back a rejection.
    RESTORE = "restore"  # Brings back a face that `align` dropped.
    THRESHOLD = "threshold"
    SWITCH = "switch"  # The value is 1 for on.
    AUDIT = "audit"  # Its faces were drawn at random.
    UNDO = "undo"  # The value is the id of the action taken back.
    RELABEL = "relabel"  # From here on, the labeler uses the verdicts so far.


class Action(NamedTuple):
    id: int
    time: float
    kind: str
    attribute: str | None
    value: float | None
    faces: int


@dataclass(frozen=True)
class Verdicts:
    """The actions that stood at one moment, oldest first. Later ones do not change it."""

    file: Path
    actions: tuple[Action, ...]

    def __bool__(self) -> bool:
        return bool(self.actions)

    def only(self, *kinds: Kind) -> "Verdicts":
        return replace(self, actions=tuple(action for action in self.actions if action.kind in kinds))

    def fingerprint(self) -> str:
        return digest(self.actions)

    def marks(self) -> list[tuple[Any, ...]]:
        """An action's id and a face's IDENTITY, for each face of each action."""
        if not self.actions:
            return []
        query = f"select action, {_COLUMNS} from marks join faces using (face_id) where action = ?"
        with _opened(self.file) as database:
            return [row for action in self.actions for row in database.execute(query, [action.id])]


class VerdictLog:
    def __init__(self, workspace: Workspace) -> None:
        self.file = workspace.verdicts_file

    def standing(self) -> Verdicts:
        return self._standing(self._actions())

    def adopted(self) -> Verdicts:
        """The labels and rejections that stood when relabelling was last asked for."""
        actions = self._actions()
        last = max((action.id for action in actions if action.kind == Kind.RELABEL), default=0)
        return self._standing([action for action in actions if action.id < last]).only(*_ABOUT_LABELS)

    def adopt(self) -> None:
        if self.standing().only(*_ABOUT_LABELS) != self.adopted():
            self.add(Kind.RELABEL)

    def add(
        self, kind: Kind, attribute: str | None = None, value: float | None = None, faces: Sequence[Sequence[Any]] = ()
    ) -> Action:
        """`faces` are rows of IDENTITY. When this returns, the action is on the disk."""
        fields = (time.time(), str(kind), attribute, value, len(faces))
        with _opened(self.file) as database:
            database.executescript(_TABLES)
            number = database.execute("insert into actions values (null, ?, ?, ?, ?, ?)", fields).lastrowid
            database.executemany(f"insert or ignore into faces values ({', '.join('?' * len(IDENTITY))})", faces)
            database.executemany("insert or ignore into marks values (?, ?)", ((number, face[0]) for face in faces))
        assert number
        return Action(number, *fields)

    def undo(self) -> Action | None:
        """Take back the latest action that still stands, and return it."""
        if not (undoable := [action for action in self.standing().actions if action.kind != Kind.AUDIT]):
            return None
        self.add(Kind.UNDO, value=undoable[-1].id)
        return undoable[-1]

    def forget(self, names: Iterable[str]) -> None:
        """Remove every trace of the faces with these ids, photo ids or contents."""
        if self._actions():
            with _opened(self.file) as database:
                database.execute("pragma secure_delete = on")
                database.execute("create temp table gone (name)")
                database.executemany("insert into gone values (?)", ([name] for name in names))
                database.execute("delete from faces where face_id in gone or photo_id in gone or content in gone")
                database.execute("delete from marks where face_id not in (select face_id from faces)")

    def _actions(self) -> list[Action]:
        if not self.file.exists():
            return []
        with _opened(self.file) as database:
            is_begun = database.execute("select 1 from sqlite_master where name = 'actions'").fetchone()
            return list(map(Action._make, database.execute("select * from actions order by id"))) if is_begun else []

    def _standing(self, actions: Collection[Action]) -> Verdicts:
        undone = {action.value for action in actions if action.kind == Kind.UNDO}
        standing = (action for action in actions if action.id not in undone)
        return Verdicts(self.file, tuple(action for action in standing if action.kind not in (Kind.UNDO, Kind.RELABEL)))


_ABOUT_LABELS = (Kind.LABEL, Kind.REJECT, Kind.KEEP)


@contextmanager
def _opened(file: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(file, timeout=60)) as database, database:
            yield database
    except sqlite3.DatabaseError as error:
        raise UserError(f"The verdicts in {file} cannot be read or added to: {error}. Nothing was changed.") from error
