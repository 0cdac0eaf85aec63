"""Rows of very many turns: the same tokens as transformers gives turn by turn, in time that lets them end."""

import json
from contextlib import ExitStack

import pytest

import tiny
from agents import CALLS, CHAT_TOOL, template
from harness import JOBS, wait_for
from test_limits import connect, head

TURN = "{{ '<|im_start|>' ~ m.role ~ '\\n' ~ (%s) ~ '<|im_end|>\\n' }}"
OPEN = "{{ '<|im_start|>assistant\\n' if add_generation_prompt }}"


def each_message(content, before=""):
    return "{% for m in messages %}" + before + TURN % content + "{% endfor %}" + OPEN


NUMBERED = each_message("m.content", "{{ 'Round %d' | format(loop.index) if m.role == 'user' }}")
REWRITING = each_message("('kept ' if loop.last and m.role == 'assistant' else '') ~ m.content")
TEMPLATES = {
    "plain": tiny.CHATML,
    "with tools": template(CALLS["tagged"]),
    "numbered": NUMBERED,
    "rewriting": REWRITING,
    "rewriting some": each_message("m.content if loop.last or 'zu' not in m.content else 'gone'"),
    "marking the tenth": each_message("m.content", "{{ 'Mark' if loop.index == 10 }}"),
}


def conversation(turns):
    messages = [{"role": "system", "content": "ba de"}]
    for index in range(turns):
        messages += tiny.chat_row(tiny.words(3, index), tiny.words(4, -1 - index))["messages"]
        messages[-1]["weight"] = int(index % 7 != 3)
    return messages


def sequences_of(tokenizer, source, row):
    """Each is a list of tokens, with whether each is trained."""

    def tokens(messages, **options):
        return tokenizer.apply_chat_template(
            messages, tools=row.get("tools"), chat_template=source, return_dict=False, **options
        )

    sequences = [[]]
    for index, message in enumerate(row["messages"]):
        if not message.get("weight"):
            continue
        prompt = tokens(row["messages"][:index], add_generation_prompt=True)
        text = ("kept " if source == REWRITING else "") + message["content"] + "<|im_end|>"
        if [token for token, _ in sequences[-1]] != prompt[: len(sequences[-1])]:
            sequences.append([])
        sequences[-1] += [(token, False) for token in prompt[len(sequences[-1]) :]]
        sequences[-1] += [(token, True) for token in tokenizer.encode(text)]
    return sequences


@pytest.mark.parametrize("name", TEMPLATES)
def test_every_turn_follows_the_prompt_that_serving_would_show(serve_template, tiny_model, tiny_tokenizer, name):
    row = {"messages": conversation(40)} | (
        {"tools": [CHAT_TOOL, CHAT_TOOL | {"function": {"name": "b"}}]} if name == "with tools" else {}
    )
    wanted = sequences_of(tiny_tokenizer, TEMPLATES[name], row)
    assert (len(wanted) > 1) == name.startswith("rewriting")
    report = serve_template(tiny_model, TEMPLATES[name]).report([row])
    assert report["tokens"] == sum(map(len, wanted))
    assert report["trained_tokens"] == sum(trained for sequence in wanted for _, trained in sequence)
    for trained in (False, True):
        text = "".join(part["text"] for part in report["sample"]["parts"] if part["trained"] == trained)
        assert text == tiny_tokenizer.decode([token for each in wanted[:32] for token, on in each if on == trained])
    assert report["sample"]["sequences"] == len(wanted)


@pytest.mark.capped
@pytest.mark.parametrize(
    ("source", "fit"),
    [(tiny.CHATML, "keep_tail"), (tiny.CHATML, "drop_oldest"), (REWRITING, "drop_oldest"), (REWRITING, "skip")],
    ids=["tail", "oldest", "rewriting", "skipped"],
)
def test_the_longest_conversation_is_prepared(serve_template, tiny_model, source, fit):
    """Turn by turn, each of these would take hours."""
    server = serve_template(tiny_model, source)
    report = server.report([{"messages": conversation(8191)}], fit=fit, max_seq_len=512)
    assert report["row_tokens"]["max"] > 150_000
    assert (report["rows_too_long"], report["would_train"]) == (1, fit != "skip")


def test_a_turn_that_is_cut_is_reported_though_the_last_one_fits(serve_template, tiny_model):
    server = serve_template(tiny_model, each_message("m.content if loop.last or m.role == 'user' else 'gone'"))
    messages = tiny.chat_row("ba", tiny.words(200))["messages"] + tiny.chat_row("de", "ki")["messages"] * 2
    whole, cut = (server.report([{"messages": messages}], fit="keep_tail", max_seq_len=limit) for limit in (4096, 100))
    assert (whole["rows_truncated"], cut["rows_truncated"]) == (0, 1)
    assert cut["row_tokens"] == whole["row_tokens"]


def test_a_row_that_is_slow_to_prepare_can_be_stopped(serve_template, tiny_model):
    """No shortcut holds for a template that numbers its turns."""
    server = serve_template(tiny_model, NUMBERED, "--drain-seconds", 600)
    row = {"messages": conversation(4000)}

    def reading():
        return server.wait_job(server.start_job([row]), lambda job: job["status"] == "validating_files")

    server.post(f"{JOBS}/{reading()['id']}/cancel")
    server.train(tiny.chat_rows(1))

    file, small = server.upload([row]), {"training_file": server.upload(tiny.chat_rows(1)), "dry_run": True}
    requests = {
        JOBS: {"training_file": file, "dry_run": True},
        "/v1/evaluations": {"file": file, "models": ["tiny"]},
        "/train/measure": {"examples": [row]},
    }
    for path, fields in requests.items():
        body = json.dumps(fields).encode()
        with ExitStack() as stack:
            for _ in range(4):
                stack.enter_context(connect(server, head(path, len(body)) + body))
            while server.http.post(JOBS, json=small).status_code != 429:  # The small one may have taken a place.
                stack.enter_context(connect(server, head(path, len(body)) + body))
        wait_for(lambda: server.http.post(JOBS, json=small).status_code == 200)

    reading()
    with connect(server, head(path, len(body)) + body):
        server.process.terminate()
        server.expect_exit(0)
