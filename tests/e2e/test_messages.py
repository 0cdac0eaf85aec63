"""Anthropic's Messages API, as its SDK and Claude Code use it."""

from typing import Literal

import anthropic
import jsonschema
import pydantic
import pytest

import tiny
from agents import ANTHROPIC_TOOL, CALLS, PARAMETERS, USER, events, kinds, template

ASK = {"model": "tiny", "messages": [USER], "max_tokens": 30}
SEEDED = {"extra_body": {"seed": 1}}
LETTERS = {"extra_body": {"seed": 1, "logit_bias": {str(token): 100 for token in range(300, 500)}}}


def test_a_stream_joins_to_the_whole_message(shared_server):
    messages = shared_server.anthropic.messages
    whole = messages.create(**ASK, **SEEDED)
    with messages.stream(**ASK, **SEEDED) as stream:
        assert "".join(stream.text_stream) == whole.content[0].text
        final = stream.get_final_message()
    assert (final.stop_reason, final.usage.output_tokens) == (whole.stop_reason, 30) == ("max_tokens", 30)
    assert kinds(events(shared_server, "/v1/messages", ASK)) == [
        "message_start",
        "content_block_start",
        "content_block_delta",
        "content_block_stop",
        "message_delta",
        "message_stop",
    ]


def test_a_stop_sequence_is_named(shared_server):
    text = shared_server.anthropic.messages.create(**ASK, **LETTERS).content[0].text
    reply = shared_server.anthropic.messages.create(**ASK, **LETTERS, stop_sequences=["never", text[20:28]])
    assert (reply.stop_reason, reply.stop_sequence, reply.content[0].text) == ("stop_sequence", text[20:28], text[:20])


def test_a_final_assistant_message_is_continued(shared_server):
    begun = [USER, {"role": "assistant", "content": "ki lo"}]
    reply = shared_server.post("/v1/messages", ASK | {"messages": begun, "temperature": 0, "ignore_eos": True})
    prompt = shared_server.post("/apply-template", messages=[USER])["prompt"] + "ki lo"
    assert reply["content"][0]["text"] == shared_server.complete(prompt, 30)["choices"][0]["text"]


def test_what_claude_code_sends_keeps_the_cache(shared_server):
    system, question = tiny.words(300, 7), tiny.words(20, 8)
    marked = {"type": "text", "cache_control": {"type": "ephemeral"}}
    hosted = {"type": "web_search_20250305", "name": "web_search"}
    count = shared_server.anthropic.messages.count_tokens(
        model="tiny", system=system, messages=[{"role": "user", "content": question}], tools=[ANTHROPIC_TOOL]
    ).input_tokens
    usages = []
    for conversation in ("a1", "b2"):
        with shared_server.anthropic.beta.messages.stream(
            **ASK | {"messages": [{"role": "user", "content": [marked | {"text": question}]}]},
            system=[
                {"type": "text", "text": f"x-anthropic-billing-header: cch={conversation};"},
                marked | {"text": system},
            ],
            tools=[ANTHROPIC_TOOL | {"cache_control": {"type": "ephemeral"}}, hosted],
            metadata={"user_id": conversation},
            extra_body={"context_management": {"edits": []}, "never_heard_of": 1},
        ) as stream:
            usages.append(stream.get_final_message().usage)
    assert [usage.input_tokens + usage.cache_read_input_tokens for usage in usages] == [count, count]
    assert usages[1].input_tokens <= 64 < usages[0].input_tokens


def test_thinking_and_a_call(serve_template, marked_model):
    server = serve_template(marked_model, template(CALLS["tagged"], thinks=True))
    soon = {str(server.post("/tokenize", content="</think>")["tokens"][0]): 3}
    ask = ASK | {
        "tools": [ANTHROPIC_TOOL],
        "tool_choice": {"type": "tool", "name": "weather"},
        "max_tokens": 2000,
        "extra_body": {"seed": 2, "logit_bias": soon},
    }
    assert [block.type for block in server.anthropic.messages.create(**ask).content] == ["tool_use"]
    ask["thinking"] = {"type": "enabled", "budget_tokens": 1024}
    whole = server.anthropic.messages.create(**ask)
    with server.anthropic.messages.stream(**ask) as stream:
        thought, call = stream.get_final_message().content
    assert (thought.thinking, call.input, whole.stop_reason) == (
        whole.content[0].thinking,
        whole.content[1].input,
        "tool_use",
    )
    assert thought.signature == whole.content[0].signature != ""
    jsonschema.validate(call.input, PARAMETERS)


def test_a_call_cut_short_can_be_replayed(shared_server):
    ask = ASK | SEEDED | {"tools": [ANTHROPIC_TOOL], "tool_choice": {"type": "tool", "name": "weather"}}
    tokens = shared_server.anthropic.messages.create(**ask | {"max_tokens": 500}).usage.output_tokens
    cut = shared_server.anthropic.messages.create(**ask | {"max_tokens": tokens - 20})
    assert (cut.stop_reason, cut.content[0].input) == ("max_tokens", {})
    result = {
        "type": "tool_result",
        "tool_use_id": cut.content[0].id,
        "content": [{"type": "tool_reference", "tool_name": "weather"}],
        "is_error": True,
    }
    messages = [USER, {"role": "assistant", "content": cut.content}, {"role": "user", "content": [result]}]
    assert (
        shared_server.anthropic.messages.create(**ask | {"messages": messages, "max_tokens": 500}).stop_reason
        == "tool_use"
    )


def test_typed_parsing(shared_server):
    class Answer(pydantic.BaseModel):
        city: Literal["Oslo", "Lima"]
        rain: bool

    assert isinstance(
        shared_server.anthropic.messages.parse(**ASK | {"max_tokens": 99}, output_format=Answer).parsed_output, Answer
    )


def test_errors_are_in_anthropics_form(serve_template, tiny_model):
    source = "{{ raise_exception('Too rude') if messages[0].content == 'boo' }}" + tiny.CHATML
    server = serve_template(tiny_model, source, "-c", 64, "--api-key", "k")
    client = server.anthropic.with_options(api_key="k")
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": ""}}
    for change, status, kind, named in [
        (
            {"messages": [{"role": "user", "content": tiny.words(99)}], "stream": True},
            400,
            "invalid_request_error",
            r"prompt is too long: \d+ tokens > 64 maximum",
        ),
        ({"messages": [{"role": "user", "content": [image]}]}, 400, "invalid_request_error", "'image'"),
        ({"messages": [{"role": "user", "content": "boo"}]}, 400, "invalid_request_error", "Too rude"),
        (
            {
                "output_config": {
                    "format": {"type": "json_schema", "schema": {"if": {"type": "string"}, "then": {"const": "a"}}}
                }
            },
            400,
            "invalid_request_error",
            r"\bif\b",
        ),
        ({"model": "claude-x"}, 404, "not_found_error", "--alias"),
    ]:
        with pytest.raises(anthropic.APIStatusError, match=named) as caught:
            client.messages.create(**ASK | change)
        assert (caught.value.status_code, caught.value.body["type"], caught.value.body["error"]["type"]) == (
            status,
            "error",
            kind,
        )
    assert (
        server.http.post("/v1/messages", headers={"X-Api-Key": "wrong"}).json()["error"]["type"]
        == "authentication_error"
    )
    assert anthropic.Anthropic(base_url=server.url, auth_token="k").messages.create(**ASK).content
