import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image

from apps.demo.run import WEB_FACES
from apps.demo.web import MiniatureWeb, as_jpeg
from apps.results import export, web_faces
from curate import images, tables
from curate.errors import UserError
from curate.export.dataset import may_share
from curate.faces import frame
from tests.making import jpeg, photo, photo_folder, pipeline, read_csv, write_lines


@pytest.fixture(scope="module")
def faces(demo):
    return web_faces(demo, demo.current()).faces


def contents(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in folder.rglob("*")
        if path.suffix in (".jpg", ".csv")
    }


def web_workspace(tmp_path, server, *credits):
    server.routes |= {f"/{number}": jpeg(number) for number in range(len(credits))}
    lines = (f"{server.url}/{number},{credit}" for number, credit in enumerate(credits))
    built = pipeline(
        tmp_path / "ws",
        write_lines(tmp_path / "u.csv", ["url,licence,title", *lines]),
        photo_folder(tmp_path / "own", [9]),
        server=server,
    )
    built.run()
    return built


def test_folder_opens_in_hugging_face_datasets(demo, faces, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_DATASETS_OFFLINE", "1")
    from datasets import load_dataset

    export(demo, tmp_path / "out")
    dataset = load_dataset("imagefolder", data_dir=str(tmp_path / "out"), cache_dir=str(tmp_path / "cache"))["train"]
    row, face = dataset[0], faces.row(0, named=True)
    assert len(dataset) == len(faces) and row["image"].size == (128, 128)
    assert [row[name] for name in ("source", "x", "w", "licence", "owner_name")] == [
        face[name] for name in ("source", "x", "w", "licence", "owner_name")
    ]
    assert (row["labelled_by"], row["Smiling"]) == ("machine", pytest.approx(face["labels"]["Smiling"], abs=1e-4))
    card = (tmp_path / "out/README.md").read_text()
    assert all(part in card for part in ("machine-made", "synthetic", "not_found 30", "CC BY-NC 2.0", "Known biases"))


def celeba_reader(folder, targets):
    from torchvision.datasets import CelebA

    class AnyCelebA(CelebA):
        file_list = ()  # torchvision checks the original's MD5s.

    return AnyCelebA(folder, "train", targets)


def test_celeba_opens_in_torchvision(demo, faces, tmp_path):
    export(demo, tmp_path, "celeba")
    dataset = celeba_reader(tmp_path, ["attr", "bbox", "landmarks", "identity"])
    soft, attributes = tables.unpack_labels(faces)
    assert dataset.attr_names == attributes and (dataset.attr.numpy() == (soft > 0.5)).all()
    image, (_, box, landmarks, _) = dataset[0]
    assert image.size == (178, 218) and box.tolist() == list(faces.select(tables.BOX).row(0))
    assert np.abs(landmarks.numpy() - frame.CELEBA.landmarks.flatten()).max() < 8
    crop = images.load(demo.workspace.root / faces["crop"][0]).pixels
    assert np.abs(frame.cut_aligned(np.asarray(image)) - crop.astype(int)).mean() < 3


def test_celeba_without_labels_opens_too(tmp_path, server):
    export(web_workspace(tmp_path, server, ","), tmp_path / "out", "celeba")
    assert len(celeba_reader(tmp_path / "out", "bbox")) == 2


def test_webdataset_opens_in_webdataset(demo, faces, tmp_path, monkeypatch):
    import webdataset

    monkeypatch.setattr("curate.export.formats.FACES_PER_SHARD", 100)
    export(demo, tmp_path, "webdataset")
    shards = sorted(map(str, tmp_path.glob("*.tar")))
    samples = list(webdataset.WebDataset(shards, shardshuffle=False))
    assert len(shards) == 3 and [sample["__key__"] for sample in samples] == faces["face_id"].to_list()
    assert Image.open(io.BytesIO(samples[0]["jpg"])).size == (128, 128)
    assert json.loads(samples[0]["json"])["licence"] == faces["licence"][0]


def test_a_manifest_rebuilds_the_same_dataset(demo, tmp_path, server):
    server.routes |= MiniatureWeb.generate(WEB_FACES).files
    export(demo, tmp_path / "manifest", "manifest")
    assert {path.name for path in (tmp_path / "manifest").iterdir()} == {"manifest.csv", "README.md"}
    rebuilt = pipeline(tmp_path / "ws", tmp_path / "manifest", server=server)
    rebuilt.run()
    export(demo, tmp_path / "first")
    export(rebuilt, tmp_path / "second")
    assert contents(tmp_path / "first") == contents(tmp_path / "second")


def test_a_rebuild_copes_with_another_size_and_refuses_another_photo(tmp_path, server):
    first = web_workspace(tmp_path, server, ",", ",")
    export(first, tmp_path / "manifest", "manifest")
    server.routes |= {"/0": as_jpeg(photo(0).resize((640, 480))), "/1": jpeg(5)}
    rebuilt = pipeline(tmp_path / "again", tmp_path / "manifest/manifest.csv", server=server)
    results = rebuilt.run()
    assert (results["align"].report.kept, results["align"].report.dropped) == (2, {"photo_changed": 1})
    for crop in web_faces(rebuilt, results).faces["crop"]:
        new, old = (images.load(built.workspace.root / crop).pixels.astype(int) for built in (rebuilt, first))
        assert np.abs(new - old).mean() < 4


def test_a_manifest_cannot_choose_a_path(tmp_path, server):
    export(web_workspace(tmp_path, server, ","), tmp_path / "out", "manifest")
    path = tmp_path / "out/manifest.csv"
    path.write_text(path.read_text().replace(read_csv(path)[0]["face_id"], "../../../outside"))
    with pytest.raises(UserError, match="line 2 has a damaged id"):
        pipeline(tmp_path / "again", path, server=server).run()


def test_sharing_withholds_pixels_and_local_paths(tmp_path, server):
    built = web_workspace(tmp_path, server, "CC BY 2.0,=1+1", "CC BY-NC-ND 2.0,", ",")
    report = export(built, tmp_path / "out", share=True)
    assert (report.kept, report.dropped, len(list(tmp_path.glob("out/**/*.jpg")))) == (1, {"not_shareable": 3}, 1)
    assert read_csv(tmp_path / "out/metadata.csv")[0]["title"] == "'=1+1"
    assert {row["source"][-1] for row in read_csv(tmp_path / "out/withheld.csv")} == {"1", "2"}
    assert export(built, tmp_path / "list", "manifest", share=True).kept == 3
    for folder in ("out", "list"):
        assert not any(str(tmp_path).encode() in content for content in contents(tmp_path / folder).values())


@pytest.mark.parametrize(
    ("licence", "expected"),
    [
        *((name, True) for name in ["CC BY-NC-SA 2.0", "cc-by-4.0", "CC0", "Public Domain", "Attribution License"]),
        ("https://creativecommons.org/publicdomain/zero/1.0/", True),
        ("http://creativecommons.org/licenses/by-sa/2.0/", True),
        *(
            (name, False)
            for name in [None, "", "CC BY-ND 2.0", "All rights reserved", "by Ann", "Mark", "CC BY 4.0 ND"]
        ),
        ("http://creativecommons.org/licenses/by-nc-nd/2.0/", False),
    ],
)
def test_which_licences_allow_sharing(licence, expected):
    assert may_share(licence) == expected


def test_our_own_crops_come_back_as_they_are(demo, tmp_path):
    export(demo, tmp_path / "out")
    for folder in sorted((tmp_path / "out/faces").iterdir())[5:]:
        shutil.rmtree(folder)
    built = pipeline(tmp_path / "ws", tmp_path / "out")
    again = web_faces(built, built.run()).faces
    assert len(again) == len(list(tmp_path.glob("out/faces/*/*"))) and set(again["w"]) == {128}


def test_export_overwrites_nothing(demo, tmp_path):
    (tmp_path / "metadata.csv").write_text("mine")
    with pytest.raises(UserError, match="in use"):
        export(demo, tmp_path)
    assert (tmp_path / "metadata.csv").read_text() == "mine"
