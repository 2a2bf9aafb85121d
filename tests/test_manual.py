"""Every block of code in the README and the manual runs, page by page, in an empty folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).parents[1]
# The tutorial has a test of its own, which also compares what it prints.
PAGES = [
    ROOT / "README.md",
    *sorted(page for page in (ROOT / "docs").glob("*.md") if page.stem != "tutorial"),
]


def blocks(page):
    return re.findall(
        r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), flags=re.DOTALL | re.MULTILINE
    )


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_the_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    matplotlib.use("agg")
    namespace = {"__name__": "manual"}
    for language, code in blocks(page):
        assert language in ("python", "sh", "text")
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        elif language == "sh" and code.startswith("make "):
            # Really making `test` from a test would never end.
            targets = re.findall(r"^make (\w+)", code, flags=re.MULTILINE)
            assert (
                subprocess.run(["make", "--dry-run", "-C", ROOT, *targets], capture_output=True).returncode
                == 0
            )
        elif language == "sh":
            result = subprocess.run(["bash", "-euo", "pipefail", "-c", code], capture_output=True, text=True)
            assert result.returncode == 0, result.stderr
