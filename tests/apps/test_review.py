"""The real App, on a real MongoDB, in Chromium."""

import shutil
import signal
import socket
import subprocess
import time

import numpy as np
import polars as pl
import polars.selectors as cs
import psutil
import pymongo
import pytest
import requests
from playwright.sync_api import expect

from apps.cluster import cluster
from apps.pipeline import Pipeline
from apps.results import web_faces
from apps.review.database import running_mongod
from apps.review.session import open_desk, open_review
from curate import tables
from curate.errors import UserError
from curate.verdicts.log import VerdictLog
from tests.apps.test_cli import COMMAND
from tests.making import photo_folder, pipeline


def alive(processes):
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        if not (running := [p for p in processes if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]):
            break
        time.sleep(0.1)
    for process in running:
        process.kill()
    return running


def enter(page, url):
    expect.set_options(timeout=60_000)
    with page.expect_response(lambda response: "/media?" in response.url and response.ok):
        page.goto(url)
    page.get_by_text("Dismiss").click()


def click(page, name, then=None):
    page.get_by_role("button", name=name, exact=True).click()
    if then:
        expect(page.get_by_text(then).first).to_be_visible()


def next_grid(page, asking_for):
    words = ("paginateSamples", asking_for)
    return page.expect_response(lambda response: all(word in (response.request.post_data or "") for word in words))


def samples_in(reply):
    return [edge["node"]["sample"] for edge in reply.value.json()["data"]["samples"]["edges"]]


def test_a_verdict_given_in_the_app_reaches_the_workspace_and_fine_tuning(demo_copy, page, tmp_path):
    built = Pipeline(demo_copy)
    with open_review(built) as url:
        enter(page, url)
        page.get_by_role("cell", name="Smiling").click()
        expect(page.get_by_test_id("entry-counts")).to_contain_text("42 samples")
        with next_grid(page, "SortBy") as reply:
            click(page, "Surest no")
        shown = [sample["Smiling"] for sample in samples_in(reply)]
        assert shown == sorted(shown) and max(shown) < 0.1
        expect(page.get_by_test_id("entry-counts")).not_to_contain_text("42 samples")
        for count, place in enumerate((0, 2), 1):
            page.get_by_test_id("looker").nth(place).click(position={"x": 10, "y": 10})
            expect(page.get_by_text(f"{count} selected:")).to_be_visible()
        expect(page.get_by_text("no, at 0.")).to_have_count(5)
        page.wait_for_function("[...document.querySelectorAll('[alt=\"labelled face\"]')].every(i => i.naturalWidth)")
        page.screenshot(path=tmp_path / "review.png")
        click(page, "Yes", then="Yes: saved for 2 of 2.")
        ids = {samples_in(reply)[place]["face_id"] for place in (0, 2)}
        assert {mark[1] for mark in VerdictLog(built.workspace).standing().marks()} == ids

        click(page, "Raise", then="Threshold 0.55")
        click(page, "Switch off", then="fine-tuning ignores")
        click(page, "Undo", then="Keeps")
        click(page, "Audit", then="of 40 faces are still to be judged")
        expect(page.get_by_test_id("entry-counts")).to_contain_text("40 samples")
        click(page, "Yes", then="Yes for the view's 40 faces?")
        click(page, "Confirm", then="Audited precision: 100% (91% to 100%, from 40 faces).")

    targets = tables.read(built.run("finetune")["finetune"].folder / "targets.parquet")
    smiling = targets.select("face_id", pl.col("labels").struct["Smiling"])
    assert smiling.filter(pl.col("face_id").is_in(ids))["Smiling"].to_list() == [1, 1]
    assert not smiling["Smiling"].is_between(0.451, 0.549).any() and smiling["Smiling"].is_between(0.01, 0.4).any()


def test_the_sidebar_narrows_an_action_and_verdicts_outlive_the_database(demo_copy, page, tmp_path, monkeypatch):
    (own := tmp_path / "plugins/own").mkdir(parents=True)
    (own / "fiftyone.yml").write_text("name: '@someone/own'\n")
    monkeypatch.setenv("FIFTYONE_PLUGINS_DIR", str(own.parent))
    built = Pipeline(demo_copy)
    with open_desk(built) as desk:
        desk.label(np.int64([0]), "Eyeglasses", None)
        with_glasses = int((desk.soft("Eyeglasses") >= 0.5).sum())
    shutil.rmtree(built.workspace.review)
    with open_review(built) as url:
        root = url.partition("/datasets")[0]
        assert {"@someone/own", "@facewinnow/review"} <= {
            p["name"] for p in requests.get(f"{root}/plugins").json()["plugins"]
        }
        assert requests.get(root, headers={"Host": "rebound.example"}).status_code == 400
        enter(page, url)
        expect(page.get_by_role("row", name="Eyeglasses").get_by_role("cell").last).to_have_text("1")
        page.get_by_test_id("sidebar-field-arrow-enabled-Eyeglasses").click()
        least = page.get_by_test_id("numeric-filter-Eyeglasses").get_by_placeholder("min")
        least.fill("0.5")
        least.press("Enter")
        expect(page.get_by_test_id("entry-counts")).to_contain_text(f"{with_glasses} ")
        click(page, "Reject", then=f"Reject for the view's {with_glasses} faces?")
        click(page, "Confirm", then=f"saved for {with_glasses} of")
        for title, word in {
            "Outliers": '"outlier"',
            "Duplicates": '"$gt":""',
            "Labelled set": "Select",
            "Dropped": "dropped",
        }.items():
            with next_grid(page, word) as reply:
                click(page, title)
            assert samples_in(reply)
        assert all(sample["reason"] for sample in samples_in(reply))
    assert web_faces(built, built.latest()[0]).faces["labels"].struct["Eyeglasses"].max() <= 0.5


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_loopback_only_and_no_process_is_left(demo, ending):
    with subprocess.Popen([COMMAND, "review", demo.workspace.root], stdout=subprocess.PIPE, text=True) as review:
        try:
            assert any("The App is at http://127.0.0.1:" in line for line in review.stdout)
            children = psutil.Process(review.pid).children(recursive=True)
            listening = [link for child in children for link in child.net_connections() if link.status == "LISTEN"]
            assert "mongod" in [child.name() for child in children]
            assert {link.laddr.ip for link in listening} == {"127.0.0.1"}
        finally:
            review.send_signal(ending)
        assert alive([psutil.Process(review.pid), *children]) == []
        assert review.wait() == (0 if ending == signal.SIGINT else -ending)


def test_odd_attribute_names_in_a_database_of_the_users(demo_copy, tmp_path, monkeypatch):
    built = Pipeline(demo_copy)
    result, odd = built.current()["label"], ["5_o_Clock", "^a.b c$", "tags", "clean", "髭"]
    for file in (result.folder / name for name in ("labels.parquet", "checked.parquet")):
        tables.write(tables.read(file).with_columns(cs.struct().struct.rename_fields(odd)), file)
    result.update()
    with running_mongod(tmp_path / "theirs") as uri, pymongo.MongoClient(uri) as client:
        monkeypatch.setenv("FIFTYONE_DATABASE_URI", uri)
        client.fiftyone.datasets.insert_one(theirs := {"name": "theirs", "slug": "theirs", "persistent": False})
        with open_review(built):
            (dataset,) = client.fiftyone.datasets.find({"name": {"$ne": "theirs"}})
            sample = client.fiftyone[dataset["sample_collection_name"]].find_one()
        assert {"5_o_Clock", "a_b_c", "tags_label", "clean_label", "髭"} < sample.keys()
        assert list(client.fiftyone.datasets.find()) == [theirs]


def test_a_taken_port_is_refused_if_asked_for_and_else_avoided(tmp_path, monkeypatch):
    built = pipeline(tmp_path / "ws", photo_folder(tmp_path / "photos", range(2)))
    built.run()  # There are faces, but no labels yet.
    with socket.create_server(("127.0.0.1", 0)) as taken:
        monkeypatch.setattr("apps.review.session.USUAL_PORT", port := taken.getsockname()[1])
        with pytest.raises(UserError, match="is taken"):
            open_review(built, port).__enter__()
        with open_review(built) as url:
            assert f":{port}/" not in url and requests.get(url).ok


def test_a_whole_group_is_rejected_from_its_prototype(small_copy, page, tmp_path):
    cluster(small_copy, classes=3)
    with open_desk(built := Pipeline(small_copy)) as desk:
        groups, group = len(desk.prototypes()), desk.groups_of(desk.prototypes()[:1])[0]
        members = set(desk.faces.filter(cluster=group)["face_id"])
    with open_review(built) as url:
        enter(page, url)
        click(page, "Groups")
        expect(page.get_by_test_id("entry-counts")).to_contain_text(f"{groups} samples")
        page.get_by_test_id("looker").first.click(position={"x": 10, "y": 10})
        with next_grid(page, "cluster_rank"):
            click(page, "Open their groups", then="Whole view:")
        click(page, "Reject", then=f"Reject for the view's {len(members)} faces?")
        page.screenshot(path=tmp_path / "group.png")
        click(page, "Confirm", then="Reject: saved")
    assert {mark[1] for mark in VerdictLog(built.workspace).standing().marks()} == members
