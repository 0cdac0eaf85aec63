"""Workbooks, Parquet, gzip, documents and folders, and the rows that a job holds out of them."""

import datetime
import gzip
import io
import json
import zipfile

import pytest

import tiny
from harness import JOBS, jsonl, refusal
from row_files import parquet, parts, table, warning_about, workbook

END = "<|im_end|>"


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        (7.0, "7"),
        (0.1 + 0.2, "0.3"),
        (True, "TRUE"),
        (datetime.date(2026, 1, 31), "2026-01-31"),
        (datetime.datetime(2026, 1, 31, 9, 5), "2026-01-31 09:05:00"),
        (datetime.time(9, 5), "09:05:00"),
        ("007", "007"),
    ],
)
def test_a_cell_reads_as_a_spreadsheet_shows_it(shared_server, cell, text):
    report = shared_server.report(workbook([["question", "answer"], ["ba", cell]]), name="a.xlsx")
    assert parts(report, True) == [text + END]


def test_what_a_workbook_holds_beside_its_rows(shared_server):
    rows = [["question", "answer"], ["a\nb", "c", "a note"], [], ["d", "#N/A"], ["e"]]
    report = shared_server.report(workbook(rows, [["more"]]), name="a.xlsx")
    assert warning_about(report, "the sheet 'Part 2'")
    assert "in 1 of its cells" in warning_about(report, "#N/A")
    assert "(line 2)" in warning_about(report, "'column 3'")
    assert "(lines 4, 5)" in warning_about(report, "nothing to train")


def test_a_class_in_parquet_is_read_as_its_name(shared_server):
    about = {"info": {"features": {"label": {"_type": "ClassLabel", "names": ["ki", "lo"]}}}}
    rows = [{"text": b"ba", "label": 1}, {"text": b"de", "label": -1}]
    report = shared_server.report(parquet(rows, {"huggingface": json.dumps(about)}), name="a.parquet")
    assert (parts(report, True), report["rows_skipped"]) == ([f"lo{END}"], 1)
    assert "user\nba<" in parts(report, False)[0]


def archive(name, content):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("xl/workbook.xml" if name.startswith("xl") else "other", "")
        file.writestr(name, content)
    return out.getvalue()


ROWS = [{"prompt": tiny.words(5, index), "completion": "ba"} for index in range(3000)]
BROKEN = {
    "cut.jsonl.gz": (lambda: gzip.compress(jsonl(ROWS))[:-20], "cannot be read"),
    "cut.parquet": (lambda: parquet(ROWS)[:-20], "cannot be read"),
    "cut.xlsx": (lambda: workbook([["text"], ["ba"]])[:-40], "cannot be read"),
    "rows.zip": (lambda: archive("rows.csv", "text\nba\n"), "Unpack it"),
    "old.xls": (lambda: b"\xd0\xcf\x11\xe0" + bytes(100), "Save it as xlsx"),
    "huge text.xlsx": (lambda: archive("xl/sharedStrings.xml", bytes(65 << 20)), "limit of 64 MiB"),
    "bomb.jsonl.gz": (lambda: gzip.compress(jsonl(ROWS)) + gzip.compress(b" " * (1 << 26)) * 65, "limit of 4096 MiB"),
    "latin-1.txt": (lambda: "Un café.\n".encode("latin-1"), "not UTF-8"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_file_that_cannot_be_read_fails_its_job_with_the_cause(shared_server, name):
    make, cause = BROKEN[name]
    message = shared_server.failure(make(), name=name)
    assert name in message and cause in message


def held_out(server, job):
    return [
        json.loads(line)
        for line in server.http.get(f"/v1/files/{job['giveway']['held_out_file']}/content").text.splitlines()
    ]


def test_a_document_is_cut_at_paragraphs_and_loses_nothing(shared_server):
    paragraphs = ['[A link](b) "quoted", and more', *(tiny.words(20 + 13 * (seed % 9), seed) for seed in range(60))]
    document = "\n\n".join(paragraphs)
    job = shared_server.train(document.replace("\n", " \r\n").encode(), name="notes.md", holdout=0.5)
    for row in held_out(shared_server, job):
        assert 1000 < len(row["text"]) <= 2000 or document.endswith(row["text"])
        assert set(row["text"].split("\n\n")) <= set(paragraphs)

    for text in (document, "é" * 5000, tiny.words(3000)):
        report = shared_server.report(text.encode(), name="a.txt", max_seq_len=200)
        assert (report["would_train"], report["warnings"], report["rows_truncated"]) == (True, [], 0)
        tokens = len(shared_server.post("/tokenize", content=text)["tokens"])
        assert report["trained_tokens"] == pytest.approx(tokens, abs=3 * report["rows"])


def test_prose_and_tables_are_told_apart(shared_server):
    prose = shared_server.report(b"It takes images, text, and sound.\nSo it says, at least, here.\n", name="a.txt")
    assert (prose["rows"], prose["warnings"]) == (1, [])
    assert "--input" in warning_about(
        shared_server.report(b"Subject\tTeam\nba de\tki\n", name="a.txt"), "looks like a table"
    )


def test_a_table_in_markdown(shared_server):
    report = shared_server.report(b"# Rows\n\n| Question | Answer |\n|---|:-:|\n| ba | de  |\n", name="a.md")
    assert (report["rows"], parts(report, True)) == (1, [f"de{END}"])
    assert warning_about(report, "no document")


def test_a_holdout_goes_by_the_seed_and_is_not_trained(shared_server):
    rows = tiny.chat_rows(40)
    job = shared_server.train(rows, holdout=0.25)
    held = held_out(shared_server, job)
    assert len(held) == 10 and all(row in rows for row in held)
    kept = [row for row in rows if row not in held]
    same = shared_server.train(kept, validation_file=shared_server.upload(held))
    assert shared_server.export(job["fine_tuned_model"]) == shared_server.export(same["fine_tuned_model"])
    assert job["giveway"]["valid_loss"] == same["giveway"]["valid_loss"]

    split = shared_server.train(rows[:15], more_training_files=[shared_server.upload(rows[15:])], holdout=0.25)
    assert held_out(shared_server, split) == held
    assert held_out(shared_server, shared_server.train(rows, holdout=0.25, seed=2)) != held
    assert warning_about(shared_server.report(rows[:1], holdout=1e-6), "no row to validate on")
    both = {"training_file": job["training_file"], "validation_file": job["training_file"], "holdout": 0.1}
    assert "Send only one" in refusal(shared_server.http.post(JOBS, json=both))
    shared_server.http.delete(f"{JOBS}/{job['id']}")
    refusal(shared_server.http.get(f"/v1/files/{job['giveway']['held_out_file']}"), 404)


def test_train_takes_files_and_folders(shared_server, giveway, tmp_path):
    files = {
        "set/data/train-0.parquet": parquet(ROWS[:3]),
        "set/data/train-1.jsonl.gz": gzip.compress(jsonl(ROWS[:4])),
        "set/data/test-0.parquet": parquet(ROWS[:50]),
        "set/data/tickets_val.csv": table(["text"], ["ba de"]),
        "set/README.md": b"About the rows.",
        "set/.cache/old.csv": table(["text"], ["ba de"]),
        "more.csv": table(["question", "answer", "by"], ["ba", "de", "me"]),
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    before = shared_server.get("/v1/files")["data"]
    done = giveway("train", tmp_path / "set", tmp_path / "more.csv", "--dry-run", "--url", shared_server.url)
    assert "8: 8 kept" in done.stdout
    assert "README.md, data/test-0.parquet, data/tickets_val.csv" in done.stderr
    assert "more.csv has 1 row (line 2) with the field 'by'" in done.stderr
    assert shared_server.get("/v1/files")["data"] == before


@pytest.mark.long
@pytest.mark.parametrize("name", ["a.jsonl.gz", "a.parquet", "a.xlsx"])
def test_a_million_rows_take_under_100_mib(server, name):
    rows = [{"text": f"ba {index}", "label": "de"} for index in range(1_000_000)]
    make = {
        "a.jsonl.gz": lambda: gzip.compress(jsonl(rows)),
        "a.parquet": lambda: parquet(rows),
        "a.xlsx": lambda: workbook([list(rows[0]), *(list(row.values()) for row in rows)]),
    }
    server.report(rows[:10])
    before = server.peak_mib()
    assert server.report(make[name](), name=name)["rows"] == len(rows)
    print(f"{name}: {server.peak_mib() - before:.0f} MiB more")
    assert server.peak_mib() - before < 100
