import subprocess
import sys
from pathlib import Path

WITHOUT_OUR_OTHER_DEPENDENCIES = """
import runpy, sys
sys.modules.update(dict.fromkeys(["polars", "pydantic", "rich", "cv2", "faiss", "sklearn", "scipy", "transformers"]))
runpy.run_module("benchmarks.gpu", run_name="__main__")
"""


def test_the_gpu_check_runs_on_any_device_with_torch_and_timm_alone():
    command = [sys.executable, "-c", WITHOUT_OUR_OTHER_DEPENDENCIES, "--small"]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout.count("labeling") == 2, done.stderr
