"""Giveway outside the checkout. `make test-package` also tries the packages."""

import os
import subprocess
from pathlib import Path

import pytest

import tiny
from harness import BUILD, SANITIZED


def package_of(kind):
    packages = os.environ.get("GIVEWAY_TEST_PACKAGES") or pytest.skip("`make test-package` makes the packages.")
    (package,) = Path(packages).glob(f"giveway*{kind}")
    return package


def install(kind, folder):
    """Returns the prefix."""
    if kind == "cmake --install":
        if SANITIZED:
            pytest.skip("A sanitized build is not installed.")
        subprocess.run(["cmake", "--install", BUILD, "--prefix", folder / "first"], check=True, capture_output=True)
        return (folder / "first").rename(folder / "moved")
    package = package_of(kind)
    unpack = ["dpkg-deb", "-x", package, folder] if kind == ".deb" else ["tar", "-xf", package, "-C", folder]
    subprocess.run(unpack, check=True)
    return next(folder.glob("*/bin")).parent


@pytest.mark.parametrize("kind", ["cmake --install", ".deb", ".tar.gz"])
def test_it_serves_trains_and_shows_its_page(kind, serve, tiny_model, tmp_path):
    prefix = install(kind, tmp_path)
    server = serve(tiny_model, program=prefix / "bin" / "giveway", cwd="/")
    server.train(tiny.chat_rows(4), suffix="mine")
    assert len(server.answer("ba", model="mine")) == 8
    assert "page.js" in server.http.get("/").text
    assert "Interrupt a long read" in server.http.get("/page.js").text

    mapped = {line.split()[-1] for line in Path(f"/proc/{server.process.pid}/maps").read_text().splitlines()}
    ggml = [path for path in mapped if "libggml" in path]
    assert any("libggml-cpu" in path for path in ggml)
    assert all(path.startswith((str(prefix), "/usr/")) for path in ggml)
    notices = (prefix / "share" / "doc" / "giveway" / "NOTICES").read_text()
    assert all(name in notices for name in ("tokenizers", "Oniguruma", "uplot", "Boost", "Permission is hereby"))
    for path in ("man/man1/giveway.1*", "bash-completion/completions/giveway", "doc/giveway/docs/reference.md"):
        assert next((prefix / "share").glob(path)).stat().st_size > 0


def test_the_deb_does_not_depend_on_what_it_brings():
    """Those packages have other names in later releases of Debian."""
    depends = subprocess.check_output(["dpkg-deb", "-f", package_of(".deb"), "Depends"], text=True)
    assert "libsqlite3" in depends
    assert not any(name in depends for name in ("libfmt", "libspdlog", "libggml"))
