"""A miniature YFCC100M: metadata, and photos served on loopback as Multimedia Commons and Flickr would."""

import bz2
import io
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from random import Random
from urllib.parse import quote_plus

from PIL import Image, ImageOps

from apps.demo.drawing import ATTRIBUTES, draw_photo, draw_portrait, draw_scene
from curate.files import write_bytes
from curate.spreadsheet import write_csv
from curate.yfcc.forms import COLUMNS
from curate.yfcc.urls import mirrors

_TAGS = dict(zip(ATTRIBUTES, ["blond hair", "eyeglasses", "mustache", "smiling", "hat"], strict=True))
_LICENCES = ("by", "by-sa", "by-nc", "by-nc-sa", "by-nd", "by-nc-nd")


def as_jpeg(image: Image.Image, quality: int = 90) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()


def random_attributes(random: Random) -> dict[str, bool]:
    return {name: random.random() < 0.4 for name in ATTRIBUTES}


def metadata_row(photo_id: int, **cells: str) -> dict[str, str]:
    """One row of the 23-column form. Text in `cells` must be form-encoded."""
    owner = f"{photo_id % 37}@N00"
    return dict.fromkeys(COLUMNS, "") | {
        "photoid": str(photo_id),
        "uid": owner,
        "unickname": f"Painter+{photo_id % 37}",
        "pageurl": f"http://www.flickr.com/photos/{owner}/{photo_id}/",
        "downloadurl": f"http://farm1.staticflickr.com/1/{photo_id}_0000000000.jpg",
        "licenseurl": f"http://creativecommons.org/licenses/{_LICENCES[photo_id % len(_LICENCES)]}/2.0/",
        "ext": "jpg",
        "marker": "0",
        **cells,
    }


@dataclass
class MiniatureWeb:
    """`files` maps each served path to its bytes, and `truth` each drawn face's URL to its attributes."""

    rows: list[dict[str, str]] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)
    truth: dict[str, dict[str, bool]] = field(default_factory=dict)

    @classmethod
    def generate(cls, faces: int, seed: int = 0) -> "MiniatureWeb":
        """For every ten faces there is also a copy, a dead link, a tiny image, a scene and a photo off topic."""
        web, random = cls(), Random(seed)
        for number in range(faces):
            has = random_attributes(random)
            photo = draw_photo(random, has)
            # Tags are a noisy guide: some are missing, and one is random.
            tags = [tag for name, tag in _TAGS.items() if has[name] and random.random() < 0.7]
            tags.append(random.choice(list(_TAGS.values())))
            web._add(as_jpeg(photo), tags, has)
            if number % 10 == 0:
                copies = [photo, ImageOps.mirror(photo), photo.resize((240, 180)), photo.convert("L")]
                web._add(as_jpeg(random.choice(copies), quality=60), tags, has)
                web._add(None, tags)
                web._add(as_jpeg(draw_photo(random, has).resize((40, 30))), tags)
                web._add(as_jpeg(draw_scene(random, 320, 240)), tags)
                web._add(None, ["sunset", "surface"])
        return web

    def _add(self, content: bytes | None, tags: list[str], has: dict[str, bool] | None = None) -> None:
        number = len(self.rows) + 1
        row = metadata_row(number, title=f"Drawing+{number}", usertags=",".join(map(quote_plus, tags)))
        self.rows.append(row)
        if content:  # Now and then, only Flickr has the photo.
            self.files[mirrors(row["downloadurl"], "/commons", "/flickr")[number % 7 == 0]] = content
        if has:
            self.truth[row["downloadurl"]] = has

    def write_metadata(self, path: Path) -> None:
        write_bytes(path, bz2.compress("".join("\t".join(row.values()) + "\n" for row in self.rows).encode()))


def write_labelled(folder: Path, faces: int, seed: int = 1) -> Path:
    """Portraits and their label table, whose path is returned."""
    folder.mkdir(parents=True, exist_ok=True)
    random, rows = Random(seed), []
    for number in range(faces):
        has = random_attributes(random)
        (folder / f"{number:04}.jpg").write_bytes(as_jpeg(draw_portrait(random, has)))
        rows.append([f"{number:04}.jpg", *map(int, has.values())])
    write_csv(folder / "labels.csv", ["file", *ATTRIBUTES], rows)
    return folder / "labels.csv"


@contextmanager
def serving(files: Mapping[str, bytes]) -> Iterator[dict[str, str]]:
    """Yield the `fetch` settings that lead to these files."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            content = files.get(self.path, b"")
            self.send_response(200 if content else 404)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, format: str, *args: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        base = f"http://127.0.0.1:{server.server_port}"
        try:
            yield {"commons_url": f"{base}/commons", "flickr_url": f"{base}/flickr"}
        finally:
            server.shutdown()
