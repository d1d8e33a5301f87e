"""Makes a workspace and its settings file."""

from collections.abc import Mapping, Sequence
from glob import glob
from pathlib import Path
from typing import Any

import tomlkit

from apps.presets import Preset
from apps.settings import resolve
from curate.errors import UserError
from curate.files import require_empty, write_bytes
from curate.labelled.table import read_label_table
from curate.sources.source import ALIGNED_PREFIX, PUBLIC_YFCC
from curate.workspace import FORMAT, Workspace

# For each setting: what it is for, and an example to show while it is not set.
_EXPLAINED = {
    "sources": ('"yfcc", YFCC metadata, a list of URLs, a manifest, a folder of photos, or "aligned:FOLDER".', []),
    "labelled": ("A CelebA folder, or a label table with its images beside it.", "/data/celeba"),
    "labels": ("How many labels may be used, validation included. Unset, all are.", 1627),
    "attributes": ("Unset, they are the label table's columns, or else CelebA's 40.", ["Smiling", "Curly_Hair"]),
    "limit": ("A pilot of this many photos. Raise or remove it to go on from there.", 2000),
    "preset": (
        '"fast", "default" or "best", by the time that you have; or "paper" for the paper\'s recipe.',
        "default",
    ),
}
_EXAMPLES = """
# search.licences = ["by", "by-sa"]
# fetch.contact = "you@example.org"
# align.min_face = 48
# label.k = 15
"""


def init(
    path: Path | str,
    sources: Sequence[str],
    labelled: Path | str | None = None,
    labels: int | None = None,
    attributes: Sequence[str] = (),
    limit: int | None = None,
    preset: Preset = "default",
) -> Workspace:
    """Check the arguments, then write the settings into a new or empty folder."""
    workspace = Workspace(path)
    if workspace.settings_file.exists():
        raise UserError(f"{workspace.root} is a workspace already. Edit {workspace.settings_file} to change it.")
    require_empty(workspace.root)
    if labels is not None and not labelled:
        raise UserError("--labels is a budget for the faces in --labelled, so give that too.")
    given = {
        "sources": [found for source in sources for found in _absolute(source)],
        "labelled": labelled and str(Path(labelled).expanduser().absolute()),
        "labels": labels,
        "attributes": list(attributes) or None,
        "limit": limit,
        "preset": preset,
    }
    given = {name: value for name, value in given.items() if value is not None}
    if labelled_set := resolve(given).labelled_set(workspace):
        read_label_table(labelled_set.table, attributes)
    write_settings(workspace, given)
    return workspace


def write_settings(workspace: Workspace, given: Mapping[str, Any]) -> None:
    text = "# Relative paths start at this folder. `--set key=value` overrides a setting for one command.\n"
    text += f"format = {FORMAT}\n"
    for name, (purpose, example) in _EXPLAINED.items():
        text += f"\n# {purpose}\n{'' if name in given else '# '}{tomlkit.dumps({name: given.get(name, example)})}"
    others = tomlkit.dumps({name: value for name, value in given.items() if name not in _EXPLAINED})
    text += f"\n# facewinnow's docs/settings.md lists the other settings.{_EXAMPLES if not others else chr(10)}{others}"
    write_bytes(workspace.settings_file, text.encode())


def _absolute(source: str) -> list[str]:
    """A source as the settings name it. A pattern gives one for each match."""
    if source == PUBLIC_YFCC:
        return [source]
    prefix = ALIGNED_PREFIX if source.startswith(ALIGNED_PREFIX) else ""
    path = Path(source.removeprefix(prefix)).expanduser().absolute()
    if not source or not (matches := [str(path)] if path.exists() else sorted(glob(str(path)))):  # noqa: PTH207
        raise UserError(f'The source "{source}" does not exist. Give `{PUBLIC_YFCC}`, a file or a folder.')
    return [prefix + match for match in matches]
