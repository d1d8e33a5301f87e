"""The real App, on a real MongoDB, in Chromium."""

import signal
import socket
import subprocess
import time

import psutil
import pymongo
import pytest
from playwright.sync_api import expect

from apps.pipeline import Pipeline
from apps.results import web_faces
from apps.review.database import running_mongod
from apps.review.session import open_review
from curate import tables
from curate.errors import UserError
from tests.apps.test_cli import COMMAND


def alive(processes):
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        if not (running := [p for p in processes if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]):
            break
        time.sleep(0.1)
    for process in running:
        process.kill()
    return running


def test_faces_can_be_filtered_and_sorted_by_confidence(demo_copy, page, tmp_path):
    built = Pipeline(demo_copy)
    faces = web_faces(built, built.current()).faces
    confidence = faces["labels"].struct["Eyeglasses"]
    expect.set_options(timeout=60_000)
    with open_review(built) as url:
        with page.expect_response(lambda response: "/media?" in response.url and response.ok):
            page.goto(url)
        page.get_by_text("Dismiss").click()
        count = page.get_by_test_id("entry-counts")
        expect(count).to_contain_text(f"{len(faces)} samples")

        page.get_by_test_id("sidebar-field-arrow-enabled-Eyeglasses").click()
        least = page.get_by_test_id("numeric-filter-Eyeglasses").get_by_placeholder("min")
        least.fill("0.5")
        least.press("Enter")
        expect(count).to_contain_text(f"{(confidence >= 0.5).sum()} ")

        page.get_by_test_id("selector-Sort by").click()
        with page.expect_response(
            lambda response: (
                "Eyeglasses" in (response.request.post_data or "") and "paginateSamples" in response.request.post_data
            )
        ) as sorted_page:
            page.get_by_test_id("selector-result-Eyeglasses").click()
        shown = [edge["node"]["sample"]["Eyeglasses"] for edge in sorted_page.value.json()["data"]["samples"]["edges"]]
        assert len(shown) > 10 and min(shown) >= 0.5 and shown in (sorted(shown), sorted(shown, reverse=True))
        page.wait_for_timeout(2000)
        page.screenshot(path=tmp_path / "review.png")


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
    result = built.current()["label"]
    table = tables.read(result.folder / "labels.parquet")
    odd = ["5_o_Clock", "a.b $c", "tags", "clean", "髭"]
    tables.write(table.with_columns(table["labels"].struct.rename_fields(odd)), result.folder / "labels.parquet")
    result.update()
    with running_mongod(tmp_path / "theirs") as uri, pymongo.MongoClient(uri) as client:
        monkeypatch.setenv("FIFTYONE_DATABASE_URI", uri)
        with open_review(built):
            (dataset,) = client.fiftyone.datasets.find()
            sample = client.fiftyone[dataset["sample_collection_name"]].find_one()
        assert {"5_o_Clock", "a_b_c", "tags_label", "clean_label", "髭"} < sample.keys()
        assert client.fiftyone.datasets.count_documents({}) == 0


def test_a_taken_port_is_refused(demo):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UserError, match="is taken"):
        open_review(demo, taken.getsockname()[1]).__enter__()
