"""What users install, rather than the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from apps.review.database import find_mongod
from tests.apps.test_review import click, enter

ROOT = Path(__file__).parents[1]
PACKAGES = ("apps", "curate", "learn")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    source = tmp_path_factory.mktemp("source")
    for package in PACKAGES:
        shutil.copytree(ROOT / package, source / package, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, source)
    subprocess.run([sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "."], cwd=source, check=True)
    return next(source.glob("*.whl"))


def test_the_wheel_holds_every_file_of_the_packages(wheel):
    files = (path for package in PACKAGES for path in (ROOT / package).rglob("*.*") if path.suffix != ".pyc")
    assert {path.relative_to(ROOT).as_posix() for path in files} <= set(zipfile.ZipFile(wheel).namelist())


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    subprocess.run([sys.executable, "-m", "venv", folder := tmp_path_factory.mktemp("venv")], check=True)
    return folder / "bin"


@pytest.mark.trial
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_runs_the_demo_and_the_review_without_libgl(origin, wheel, programs, page, tmp_path):
    subprocess.run([programs / "pip", "uninstall", "--quiet", "--yes", "facewinnow"], check=True)
    package = wheel if origin == "wheel" else f"git+file://{ROOT}"
    subprocess.run(
        [programs / "pip", "install", "--quiet", "--constraint", ROOT / "constraints.txt", package], check=True
    )
    (tmp_path / "libGL.so.1").touch()  # It is found first, and cannot be loaded.
    search_path = os.pathsep.join([os.environ["PATH"], str(Path(find_mongod()).parent)])
    outside = {
        "cwd": tmp_path,
        "env": os.environ | {"LD_LIBRARY_PATH": str(tmp_path), "PATH": search_path},
        "text": True,
    }
    assert subprocess.run([sys.executable, "-c", "import ctypes; ctypes.CDLL('libGL.so.1')"], **outside).returncode
    subprocess.run([programs / "facewinnow", "demo", "ws"], stdin=subprocess.DEVNULL, check=True, **outside)
    with subprocess.Popen([programs / "facewinnow", "review", "ws"], stdout=subprocess.PIPE, **outside) as review:
        try:
            enter(page, next(line for line in review.stdout if "The App is at" in line).split()[4])
            click(page, "Start the queue", then="Next in the queue")
        finally:
            review.kill()
