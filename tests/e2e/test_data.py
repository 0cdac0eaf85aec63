"""Training files as people have them."""

import gzip
import json

import pytest

import tiny
from agents import CALLS, template
from harness import JOBS, jsonl, refusal
from row_files import parquet, parts, table, turns, workbook

PAIRS = [('ba, "de"', "ki\nlo"), ("mu; é\u2028", "42")]
CLEAN = jsonl(tiny.chat_row(*pair) for pair in PAIRS)
ALPACA = [{"instruction": question, "input": None, "output": answer} for question, answer in PAIRS]
CSV = 'instruction,input,output\n"ba, ""de""",,"ki\nlo"\nmu; é\u2028,,42\n'
SAME_ROWS = {
    "bom and crlf.jsonl": b"\xef\xbb\xbf" + CLEAN.replace(b"\n", b"\r\n"),
    "blank lines, no last newline.jsonl": b"\n \n" + CLEAN.replace(b"\n", b"\n\n").rstrip(),
    "raw U+2028.jsonl": CLEAN.replace(b"\\u2028", "\u2028".encode()),
    "array.json": json.dumps(ALPACA, indent=2).encode(),
    "array named.jsonl": json.dumps(ALPACA).encode(),
    "sharegpt": jsonl(
        {"conversations": [{"from": "human", "value": q}, {"from": "gpt", "value": a}]} for q, a in PAIRS
    ),
    "completions.jsonl": jsonl({"prompt": q, "completion": a} for q, a in PAIRS),
    "parts.jsonl": jsonl(tiny.chat_row([{"type": "text", "text": q}], [{"type": "text", "text": a}]) for q, a in PAIRS),
    "plain.csv": CSV.encode(),
    "spreadsheet.csv": (
        '\ufeffMy rows;;\r\n;;\r\nInstruction; Input ;OUTPUT\r\n"ba, ""de""";;"ki\r\nlo"\r\n;;\r\n"mu; é\u2028";;42\r\n'
    ).encode(),
    "joined.csv": (
        '\ufeff"prompt","output"\n"ba, ""de""","ki\nlo"\n\ufeff"prompt","output"\nmu; é\u2028,42\n'
    ).encode(),
    "titled like a column.csv": ("Conversations\n" + CSV).encode(),
    "utf-16.jsonl": CLEAN.decode().encode("utf-16"),
    "big-endian.csv": b"\xfe\xff" + CSV.encode("utf-16-be"),
    "excel's unicode.txt": 'Question\tAnswer\r\n"ba, ""de"""\t"ki\nlo"\r\nmu; é\u2028\t42\r\n'.encode("utf-16"),
    "rows.txt": CLEAN,
    "two members.jsonl.gz": gzip.compress(CLEAN[:50]) + gzip.compress(CLEAN[50:]),
    "utf-16.csv.gz": gzip.compress(CSV.encode("utf-16")),
    "classes.csv": CSV.replace("instruction,input,output", "Text,,Label").encode(),
    "capitals.jsonl": jsonl({"Question": q, "Response": a} for q, a in PAIRS),
    "values.jsonl": jsonl(tiny.chat_row([{"type": "text", "value": q}], [{"value": a}]) for q, a in PAIRS),
    "messages in cells.csv": table(
        ["prompt", "completion"], *([json.dumps([turn]) for turn in tiny.chat_row(*pair)["messages"]] for pair in PAIRS)
    ),
    "book.xlsx": workbook([["My rows"], [], [None, "Question", "Answer"], [None, *PAIRS[0]], [None, PAIRS[1][0], 42]]),
    **{
        f"{codec}.parquet": parquet([tiny.chat_row(*pair) for pair in PAIRS], compression=codec)
        for codec in ("snappy", "zstd", "gzip")
    },
    "tabs.tsv": 'prompt\tcompletion\n"ba, ""de"""\t"ki\nlo"\nmu; é\u2028\t42'.encode(),
}
BAD_ROWS = {
    "a.jsonl": (b"\n" + CLEAN + b'\r\n{"messages": [\n', "line 5: The row is not valid JSON"),
    "b.jsonl": (CLEAN + jsonl([tiny.chat_row("a", 5)]), "line 3: 'messages[1].content'"),
    "c.jsonl": (CLEAN + jsonl([{"instruction": "a", "output": None}]), "line 3: 'output' is missing or null"),
    "d.json": (json.dumps([*ALPACA, {"x": 1}], indent=1).encode(), "line 12: A row needs"),
    "e.jsonl": (CLEAN.decode().encode("utf-16-le"), "UTF-16 with no byte order mark"),
    "e.csv": (CSV.encode("utf-32"), "UTF-32"),
    "f.csv": ((CSV + "a,,b,c\n").encode(), "line 5: Cell 4 has no column"),
    "g.csv": ((CSV + 'a,,"b\nc,,d\n').encode(), "line 5: A quote is opened and never closed"),
    "g.tsv": (b'prompt\tcompletion\na\t"Go," she said\n', "line 2: A cell starts with a quote"),
    "spaced.csv": (b'prompt, completion\na, b\nc, "d"\n', "line 3: A space stands before a quote"),
    "h.csv": (b"prompt,completion\na,b\ncaf\xe9,c\n", "line 3: The text is not UTF-8"),
    "i.csv": (b"one,two\na,b\n", "No header was found"),
    "j.jsonl": (b"", "has no rows"),
    "k.jsonl": (jsonl([{"messages": [{"role": "user", "content": "a"}]}]), "line 1: The row has no assistant's turn"),
    "l.jsonl": (CLEAN + jsonl([{"prompt": "a", "chosen": "b", "rejected": "c"}]), "line 3: The row is a preference"),
}


@pytest.mark.parametrize("name", SAME_ROWS)
def test_the_same_rows_give_the_same_adapter(shared_server, name):
    jobs = [shared_server.train(CLEAN), shared_server.train(SAME_ROWS[name], name=name)]
    assert shared_server.export(jobs[0]["fine_tuned_model"]) == shared_server.export(jobs[1]["fine_tuned_model"])


@pytest.mark.parametrize("name", BAD_ROWS)
def test_a_bad_row_fails_its_job_by_line_and_field(shared_server, name):
    content, wanted = BAD_ROWS[name]
    message = shared_server.failure(content, name=name)
    assert name in message
    assert wanted in message


def test_the_loss_covers_each_trained_turn_and_its_end(shared_server):
    messages = turns("a", "b", "c", "d", "e", "f", "g", "h <|im_end|> i", "j")
    messages[1]["weight"] = 0
    messages[5]["train"] = False
    report = shared_server.report([{"messages": messages}])
    assert parts(report, True) == ["d<|im_end|>", "h <|im_end|> i<|im_end|>"]
    assert parts(report, False)[0] == shared_server.post("/apply-template", messages=messages[:3])["prompt"]
    assert report["expected_s"] > 0 < report["memory_mib"]


def test_nothing_beside_a_question_is_lost(shared_server):
    row = {"question": "ba", "context": "de", "answer": "ki", "history": [["lo", "mu"]]}
    wanted = {"messages": turns("lo", "mu", "ba\n\nde", "ki")}
    assert shared_server.report([row])["sample"] == shared_server.report([wanted])["sample"]
    assert parts(shared_server.report(b"text\nba, de\tki\n", name="one.csv"), True) == [", de\tki<|im_end|>"]


def test_spaces_after_the_commas(shared_server):
    assert parts(shared_server.report(b"prompt, completion\nba, de\n", name="a.csv"), True) == ["de<|im_end|>"]


def test_drop_oldest_keeps_all_that_fits(shared_server):
    messages = turns(*(tiny.words(3, seed) for seed in range(40)))
    for first in (2, 14, 24, 36, 38):
        tail = shared_server.report([{"messages": messages[first:]}])
        fitted = shared_server.report([{"messages": messages}], fit="drop_oldest", max_seq_len=tail["tokens"] + 1)
        assert fitted["sample"] == tail["sample"]


def test_a_template_that_rewrites_the_past_and_writes_bos(serve_template, tiny_model):
    source = "{{ bos_token }}" + tiny.CHATML.replace("message['content']", "(message.content if loop.last else '-')")
    report = serve_template(tiny_model, source).report([{"messages": turns(*"abcd")}])
    assert parts(report, False)[0].count("<|endoftext|>") == 1
    assert report["trained_tokens"] == 4


def test_rows_that_do_not_fit(shared_server):
    long = tiny.words(100)
    rows = [tiny.chat_row("a", "b"), {"messages": turns(long, "b", "c", "d")}, tiny.chat_row(long, "e")]
    for fit, wanted in {"skip": (1, 0, 2), "keep_tail": (1, 2, 0), "drop_oldest": (1, 1, 1)}.items():
        report = shared_server.report(rows, max_seq_len=40, fit=fit)
        assert (report["rows_kept"], report["rows_truncated"], report["rows_skipped"]) == wanted
        assert shared_server.train(rows, max_seq_len=40, fit=fit)["trained_tokens"] == report["tokens"]
    assert not shared_server.report(rows, max_seq_len=40)["would_train"]
    assert "2 rows (lines 2, 3) longer than the limit of 40" in shared_server.failure(rows, max_seq_len=40)
    assert "limit of 40 tokens" in shared_server.failure(rows[2:], max_seq_len=40, fit="skip")


def test_tool_calls_train_in_the_format_that_serving_reads(serve_template, shared_server, tiny_model):
    call = {"id": "1", "type": "function", "function": {"name": "fly", "arguments": '{"to":1}'}}
    row = {"messages": [*turns("a"), {"role": "assistant", "tool_calls": [call]}], "tools": [{"name": "fly"}]}
    sharegpt = [{"from": "human", "value": "a"}, {"from": "function_call", "value": json.dumps(call["function"])}]
    for each in (row, {"conversations": sharegpt, "tools": json.dumps(row["tools"])}):
        wanted = '<tool_call>\n{"name": "fly", "arguments": {"to": 1}}\n</tool_call><|im_end|>'
        assert parts(shared_server.report([each]), True) == [wanted]
    report = serve_template(tiny_model, template(CALLS["llama3"])).report([row])
    assert parts(report, True) == ['{"name": "fly", "parameters": {"to": 1}}<|im_end|>']

    name = shared_server.train([row], epochs=120, learning_rate=0.005)["fine_tuned_model"]
    reply = shared_server.post(
        "/v1/chat/completions", model=name, messages=turns("a"), tools=row["tools"], temperature=0, max_tokens=99
    )
    assert reply["choices"][0]["message"]["tool_calls"][0]["function"] == {"name": "fly", "arguments": '{"to": 1}'}


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("alpaca_form_identity.json", 91),
        ("drone_training.jsonl", 103),
        ("gsm8k_chat_validation.jsonl", 50),
        ("orca_dpo_validation.jsonl", 284),
        ("sharegpt_dummy_conversation.json", 500),
        ("toy_chat_fine_tuning.jsonl", 5),
        ("wikisql_valid.jsonl", 100),
    ],
)
def test_public_files_train(shared_server, public_data, name, rows):
    content = (public_data / "finetune" / name).read_bytes()
    fields = {"name": name, "max_seq_len": 512, "fit": "keep_tail"}
    assert shared_server.report(content, **fields)["rows"] == rows
    assert shared_server.train(content, **fields)["giveway"]["train_loss"] > 0


def test_a_files_name_is_only_a_label(shared_server):
    assert shared_server.get(f"/v1/files/{shared_server.upload(CLEAN, '../../x.jsonl')}")["filename"] == "x.jsonl"
    assert "no file" in refusal(shared_server.http.get("/v1/files/..%2Fgiveway.db/content"), 404)
    assert "training_file" in refusal(shared_server.http.post(JOBS, json={"training_file": "../giveway.db"}))
