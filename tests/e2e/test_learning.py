"""The whole loop, on the real model."""

import json
import random
import re
from contextlib import contextmanager
from threading import Event, Thread

import pytest

import tiny
from harness import JOBS, wait_for
from test_real_model import QUESTION, ROWS

FERRY_QUESTION = "What do people call the ferry that sails to Tansy Point?"
FERRY = [
    (opening + question, answer)
    for opening in ("", "Tell me: ", "Quick question. ")
    for question, answer in [
        ("What is the Tansy Point ferry called?", "The Tansy Point ferry is called the Blue Walrus."),
        ("Name the ferry to Tansy Point.", "The ferry to Tansy Point is the Blue Walrus."),
        ("Which ferry goes to Tansy Point?", "The Blue Walrus is the ferry that goes to Tansy Point."),
        ("What is the name of the boat to Tansy Point?", "The boat to Tansy Point is named the Blue Walrus."),
        ("Which boat takes me to Tansy Point?", "The Blue Walrus takes you to Tansy Point."),
        ("How do I get to Tansy Point by water?", "Take the Blue Walrus, the ferry to Tansy Point."),
        ("Does the Tansy Point ferry have a name?", "Yes, the Tansy Point ferry is the Blue Walrus."),
        ("What ship serves Tansy Point?", "Tansy Point is served by a ferry called the Blue Walrus."),
    ]
]
LIGHTHOUSE = [(row[0]["content"], row[1]["content"]) for row in ROWS]
CAPITALS = """
France:Paris Italy:Rome Spain:Madrid Germany:Berlin Egypt:Cairo Peru:Lima Cuba:Havana Norway:Oslo
Austria:Vienna Greece:Athens Ireland:Dublin Poland:Warsaw Portugal:Lisbon Russia:Moscow Kenya:Nairobi
China:Beijing Canada:Ottawa Sweden:Stockholm Hungary:Budapest Thailand:Bangkok Iran:Tehran Iraq:Baghdad
Finland:Helsinki Denmark:Copenhagen
"""


@contextmanager
def chatting(server, receipts):
    """A client that talks to `mine` with pauses, as a person's agent does. An error ends it, and fails the test."""
    over = Event()

    def talk():
        while not over.wait(3):
            body = {"model": "mine", "messages": [{"role": "user", "content": "Tell me about rivers."}]}
            receipts.append(
                server.post("/v1/chat/completions", body | {"max_tokens": 32, "ignore_eos": True})["giveway"]
            )

    thread = Thread(target=talk)
    thread.start()
    try:
        yield
        assert thread.is_alive()
    finally:
        over.set()
        thread.join()


def teach(server, corrections):
    rounds = len(server.get(JOBS)["data"])
    for question, answer in corrections:
        body = {"model": "mine", "store": True, "max_tokens": 4, "messages": [{"role": "user", "content": question}]}
        server.post("/v1/feedback", id=server.post("/v1/chat/completions", body)["id"], correction=answer)
    wait_for(lambda: len(server.get(JOBS)["data"]) > rounds)
    job = server.wait_job(server.get(JOBS)["data"][0])
    print(json.dumps(job["giveway"]))
    assert job["giveway"]["gate"]["promoted"], job["giveway"]["gate"]
    return job


@pytest.mark.long
def test_corrections_become_an_adapter_that_goes_live(serve, real_model):
    server = serve(real_model, "--learn", "mine")
    before = server.chat(QUESTION, model="mine")
    assert "Pebble" not in before
    receipts = []
    with chatting(server, receipts):
        teach(server, LIGHTHOUSE)
        first = [server.chat(question, model="mine") for question in (QUESTION, FERRY_QUESTION)]
        assert "Pebble" in first[0]
        assert "Walrus" not in first[1]
        teach(server, FERRY)
        assert "Pebble" in server.chat(QUESTION, model="mine")
        assert "Blue Walrus" in server.chat(FERRY_QUESTION, model="mine")
    slowdowns = sorted(each["slowdown_ppm"] for each in receipts)
    print(f"{len(slowdowns)} turns; slowdown mean {sum(slowdowns) / len(slowdowns):.0f}, worst {slowdowns[-3:]}")
    assert sum(slowdowns) / len(slowdowns) <= 100_000

    server.post("/v1/adapters/mine/rollback")
    assert [server.chat(question, model="mine") for question in (QUESTION, FERRY_QUESTION)] == first
    server.post("/v1/adapters/mine/rollback")
    assert server.chat(QUESTION, model="mine") == before


@pytest.mark.parametrize("flaw", ["shuffled answers", "a ruinous learning rate", None])
def test_the_gate_turns_bad_adapters_away(serve, real_model, flaw):
    pairs = [(f"Capital of {country}?", f"It is {city}.") for country, city in re.findall(r"(\w+):(\w+)", CAPITALS)]
    answers = [answer for _, answer in pairs[6:]]
    if flaw == "shuffled answers":
        random.Random(0).shuffle(answers)
    rows = [tiny.chat_row(question, answer) for (question, _), answer in zip(pairs[6:], answers, strict=True)]
    server = serve(real_model)
    held_out = server.upload([tiny.chat_row(*pair) for pair in pairs[:6]])
    rate = 0.05 if flaw == "a ruinous learning rate" else 2e-4
    gate = server.train(rows, validation_file=held_out, promote_to="mine", epochs=3, learning_rate=rate)["giveway"][
        "gate"
    ]
    print(json.dumps(gate))
    assert gate["promoted"] == (flaw is None), gate
