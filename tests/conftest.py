import re
import shutil
from pathlib import Path

import pytest
from hypothesis import settings
from playwright.sync_api import sync_playwright

from apps.demo.run import run_demo
from curate.errors import UserError
from curate.faces.detection import load_detector
from tests.server import Server
from tests.small import small_pipeline

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the real data in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def yunet():
    try:
        return load_detector("yunet")
    except UserError:
        pytest.skip("needs YuNet, from the hub or FACEWINNOW_MODELS")


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The finished demo's pipeline. Tests that change anything use `demo_copy`."""
    return run_demo(tmp_path_factory.mktemp("demo"))


@pytest.fixture
def demo_copy(demo, tmp_path):
    return Path(shutil.copytree(demo.workspace.root, tmp_path / "copy"))


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """A finished small workspace, whose server stays up. Tests that change anything use `small_copy`."""
    with Server() as running:
        built = small_pipeline(tmp_path_factory.mktemp("small"), running)
        built.run()
        yield built


@pytest.fixture
def small_copy(small, tmp_path):
    return Path(shutil.copytree(small.workspace.root, tmp_path / "copy"))


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        playwright.selectors.set_test_id_attribute("data-cy")
        page = playwright.chromium.launch(executable_path=chromium).new_page(viewport={"width": 1500, "height": 950})
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda route: route.abort())
        page.set_default_timeout(60_000)
        yield page
