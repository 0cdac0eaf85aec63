"""Text that was deleted is in no later training file, whichever way it comes back."""

import sqlite3
from contextlib import closing

import pytest

from harness import refusal, wait_for
from test_conversations import CONVERSATIONS, TO_FILE, TURNS, assistant, say, stored_bytes, text_of, user

SECRET = "hush hush"


def respond(server, text, previous=None, **fields):
    body = {"input": text, "max_output_tokens": 4, "ignore_eos": True, "store": True} | fields
    return server.post("/v1/responses", body | {"previous_response_id": previous})["id"]


def next_file(server, *corrected):
    """It always has a row, from a conversation of its own."""
    for turn in (*corrected, say(server, user("harmless"))["id"]):
        server.post("/v1/feedback", id=turn, correction="better")
    file = server.post(TO_FILE, hold_out=False)
    return server.http.get(f"/v1/files/{file['id']}/content").text


@pytest.mark.parametrize("route", ["/v1/responses", TURNS])
def test_a_response_that_follows_a_later_one(server, route):
    first = respond(server, SECRET)
    second = respond(server, "two", first)
    assert server.http.delete(f"{route}/{first}").status_code == 200
    refusal(server.http.get(f"/v1/responses/{first}"), 404)
    third = respond(server, "three", second)
    assert SECRET not in next_file(server, second, third, respond(server, "four", third))


@pytest.mark.parametrize("second_is_stored", [True, False])
def test_a_deleted_response_that_was_not_stored_itself(server, second_is_stored):
    first = respond(server, SECRET, store=None)
    second = respond(server, "two", first, store=second_is_stored or None)
    server.openai.responses.delete(first)
    third = respond(server, "three", second)
    assert SECRET not in next_file(server, third, *[second] * second_is_stored)


def test_a_deleted_conversation_takes_its_responses_with_it(server):
    first = respond(server, SECRET)
    second = respond(server, "two", first)
    server.http.delete(f"{CONVERSATIONS}/{server.get(CONVERSATIONS)['first_id']}")
    for gone in (first, second):
        refusal(server.http.post("/v1/responses", json={"input": "three", "previous_response_id": gone}), 404)


@pytest.mark.parametrize("what", ["conversation", "turn"])
def test_a_deletion_while_the_next_turn_streams(serve, tiny_model, tmp_path, what):
    server = serve(tiny_model, "--state-dir", tmp_path / "state")
    first = say(server, user(SECRET))
    path = f"{TURNS}/{first['id']}" if what == "turn" else f"{CONVERSATIONS}/{server.get(CONVERSATIONS)['first_id']}"
    messages = [user(SECRET), assistant(text_of(first)), user("two")]
    body = {"messages": messages, "store": True, "stream": True, "ignore_eos": True, "max_tokens": 4000, "n": 8}
    with server.http.stream("POST", TURNS, json=body):
        assert server.http.delete(path).status_code == 200
        assert wait_for(lambda: server.get("/v1/status")["turns"])
    wait_for(lambda: not server.get("/v1/status")["turns"])
    server.chat("ba")  # The last events of the turns before it have been handled once this is answered.
    stored = [each["id"] for each in server.get(TURNS)["data"]]
    assert len(stored) == (what == "turn")
    assert SECRET not in next_file(server, *stored)
    assert (SECRET.encode() in stored_bytes(tmp_path / "state")) == (what == "turn")


@pytest.mark.parametrize("restart", [False, True])
def test_a_client_that_sends_the_deleted_turn_again(serve, tiny_model, tmp_path, restart):
    server = serve(tiny_model, "--state-dir", tmp_path / "state")
    history = [user("one"), assistant(text_of(say(server, user("one"))))]
    second = say(server, *history, user(SECRET))
    server.http.delete(f"{TURNS}/{second['id']}")
    if restart:
        server.kill()
        server = serve(tiny_model, "--state-dir", tmp_path / "state")
    third = say(server, *history, user(SECRET), assistant(text_of(second)), user("three"))
    without_it = say(server, *history, user("something else"))
    rows = next_file(server, third["id"], without_it["id"])
    assert SECRET not in rows
    assert "something else" in rows


def test_a_folder_whose_later_turns_were_never_marked(serve, tiny_model, tmp_path):
    """As an early release left it."""
    server = serve(tiny_model, "--state-dir", tmp_path / "state")
    first = respond(server, SECRET)
    second = respond(server, "two", first)
    server.openai.responses.delete(first)
    third = respond(server, "three", second)
    server.stop()
    (path,) = (tmp_path / "state").glob("*/*.db")
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(
            "UPDATE turns SET document = json_remove(document, '$.internal.after_deleted') WHERE id = ?", [third]
        )
        database.execute("DELETE FROM tallies WHERE name = 'marks passed on'")
    assert SECRET not in next_file(serve(tiny_model, "--state-dir", tmp_path / "state"), third)


def test_a_new_conversation_in_the_same_words_is_still_learned(server):
    server.http.delete(f"{TURNS}/{say(server, user('hello'), temperature=0)['id']}")
    again = say(server, user("hello"), temperature=0)
    second = say(server, user("hello"), assistant(text_of(again)), user("second"))
    assert "second" in next_file(server, second["id"])
