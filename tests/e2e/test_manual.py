"""The README's examples, as they are written, and the manual's links."""

import re
import subprocess
import sys
from pathlib import Path

from harness import BUILD, ROOT, environment

PAGES = [ROOT / "README.md", ROOT / "SECURITY.md", *(ROOT / "docs").glob("*.md")]


def test_the_tour(serve, real_model, tmp_path):
    server = serve(real_model)
    (tmp_path / "build").symlink_to(BUILD)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    env = environment({"GIVEWAY_URL": server.url})
    env["PATH"] = f"{Path(sys.executable).parent}:{env['PATH']}"
    tour = (ROOT / "README.md").read_text().split("## A tour")[1].split("\n## ")[0]
    outputs = []
    for language, code in re.findall(r"```(\w+)\n(.*?)```", tour.replace("http://127.0.0.1:8080", server.url), re.S):
        command = {"sh": ["bash", "-ec"], "python": ["python", "-c"]}[language]
        done = subprocess.run([*command, code], cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        outputs.append(done.stdout)
    before, trained, after, promoted, through_the_sdk, exported = outputs
    assert ["Pebble" in text for text in (before, after, through_the_sdk)] == [False, True, True]
    assert "The training loss went from" in trained
    assert "slowdown_ppm" in through_the_sdk, promoted
    assert (tmp_path / "lighthouse.gguf").read_bytes().startswith(b"GGUF"), exported
    assert (tmp_path / "lighthouse" / "Modelfile").read_text().startswith("FROM ./model.gguf")


def test_the_example_for_openais_users(server):
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs" / "from-openai.md").read_text(), re.S)[1]
    code = code.replace("http://127.0.0.1:8080", server.url)
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "the validation loss went from" in done.stdout


def test_every_link_leads_somewhere():
    def anchors(page):
        return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall("#+ (.*)", page)}

    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([^):]+)\)", page.read_text())]
    assert len(links) > 40
    for page, link in links:
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), (page.name, link)
        assert not anchor or anchor in anchors(target.read_text()), (page.name, link)
