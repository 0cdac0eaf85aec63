"""The check that a folder includes only the folders that are allowed for it."""

import subprocess
import sys

import pytest

from harness import ROOT

ALLOWED = 'base = []\nstore = ["base"]\njobs = ["store"]\n'


@pytest.mark.parametrize(
    ("file", "included", "allowed"),
    [
        ("jobs/deep/a.cpp", '"store/sql.h"', True),
        ("jobs/a.cpp", "<fmt/format.h>", True),
        ("store/a.h", '"jobs/job.h"', False),
        ("jobs/a.cpp", '"base/file.h"', False),
        ("store/a.cpp", '"../jobs/job.h"', False),
    ],
)
def test_only_allowed_folders_are_included(tmp_path, file, included, allowed):
    (tmp_path / "includes.toml").write_text(ALLOWED)
    for folder in ("base", "store", "jobs/deep"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / file).write_text(f"#include {included}\n")
    done = subprocess.run(
        [sys.executable, ROOT / "scripts/check_includes.py", tmp_path], capture_output=True, text=True
    )
    assert (done.returncode == 0, f"{file}:1" in done.stderr) == (allowed, not allowed)
