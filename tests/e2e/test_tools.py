"""Tools and reasoning on chat completions."""

import json
from typing import Literal

import jsonschema
import openai
import pydantic
import pytest

import tiny
from agents import CALLS, CHAT_TOOL, PARAMETERS, USER, template
from harness import refusal

ASK = {"model": "tiny", "messages": [USER], "tools": [CHAT_TOOL], "max_tokens": 600}
NAMED = {"type": "function", "function": {"name": "weather"}}
OTHER = {"type": "function", "function": {"name": "clock"}}


class Weather(pydantic.BaseModel):
    city: Literal["Oslo", "Lima"]


def calls_of(message):
    return [(call.function.name, call.function.arguments) for call in message.tool_calls]


@pytest.mark.parametrize("markers", ["text", "control tokens"])
@pytest.mark.parametrize("family", CALLS)
def test_each_format_calls_streams_and_replays(serve_template, tiny_model, marked_model, family, markers):
    server = serve_template(tiny_model if markers == "text" else marked_model, template(CALLS[family]))
    completions = server.openai.chat.completions
    counts = set()
    for seed in range(12):
        ask = ASK | {"tool_choice": "required", "seed": seed, "temperature": 5, "max_tokens": 3000}
        choice = completions.create(**ask).choices[0]
        assert (choice.finish_reason, choice.message.content) == ("tool_calls", None)
        for name, arguments in calls_of(choice.message):
            assert name == "weather"
            jsonschema.validate(json.loads(arguments), PARAMETERS)
        ids = [call.id for call in choice.message.tool_calls]
        assert len(set(ids)) == len(ids)
        counts.add(len(ids))
        with completions.stream(**ask) as stream:
            assert calls_of(stream.get_final_completion().choices[0].message) == calls_of(choice.message)
    assert (counts == {1}) == (family == "llama3")

    results = [{"role": "tool", "tool_call_id": each, "content": "Rain"} for each in ids]
    replayed = [USER, choice.message.model_dump(), *results]
    prompt = server.post("/apply-template", messages=replayed, tools=[CHAT_TOOL])["prompt"]
    assert prompt.count("Rain") == len(ids)
    assert prompt.count("weather") == len(ids) + 1


def test_every_form_of_tool_choice(shared_server):
    def called(**fields):
        ask = ASK | {"tools": [CHAT_TOOL, OTHER], "temperature": 5, "seed": 1, "n": 12} | fields
        choices = shared_server.openai.chat.completions.create(**ask).choices
        return {tuple(call.function.name for call in choice.message.tool_calls or []) for choice in choices}

    assert called(tool_choice="required", parallel_tool_calls=False) == {("weather",), ("clock",)}
    assert called(tool_choice=NAMED) == {("weather",)}
    allowed = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [OTHER]}}
    assert called(tool_choice=allowed, parallel_tool_calls=False) == {("clock",)}
    assert called(tool_choice="none", max_tokens=20) == called(tool_choice="auto", max_tokens=20) == {()}


def test_a_strict_tool_holds_a_call_that_the_model_chose(serve_template, marked_model):
    server = serve_template(marked_model, template(CALLS["tagged"]))
    eager = {str(server.post("/tokenize", content="<tool_call>")["tokens"][0]): 100}
    ask = ASK | {"tools": [openai.pydantic_function_tool(Weather)], "logit_bias": eager, "parallel_tool_calls": False}
    (call,) = server.openai.chat.completions.parse(**ask).choices[0].message.tool_calls
    assert isinstance(call.function.parsed_arguments, Weather)
    refused = server.openai.chat.completions.create(**ask | {"tool_choice": "none", "max_tokens": 9})
    assert refused.choices[0].message.tool_calls is None


@pytest.mark.parametrize("family", CALLS)
def test_a_call_cut_short_ends_with_length_and_can_be_replayed(serve_template, tiny_model, family):
    create = serve_template(tiny_model, template(CALLS[family])).openai.chat.completions.create
    ask = ASK | {"tool_choice": NAMED, "seed": 1}
    whole = create(**ask).usage.completion_tokens
    cut = create(**ask | {"max_tokens": whole - (50 if family == "xml" else 18)}).choices[0]
    assert cut.finish_reason == "length"
    (call,) = cut.message.tool_calls
    with pytest.raises(json.JSONDecodeError):
        json.loads(call.function.arguments)
    messages = [USER, cut.message, {"role": "tool", "tool_call_id": call.id, "content": "Cut short"}]
    assert create(**ask | {"messages": messages}).choices[0].finish_reason == "tool_calls"


def test_thinking_is_split_free_of_the_grammar_and_can_be_turned_off(serve_template, marked_model):
    server = serve_template(marked_model, template(CALLS["tagged"], thinks=True))
    soon = {str(server.post("/tokenize", content="</think>")["tokens"][0]): 3}
    shape = {"type": "json_schema", "json_schema": {"name": "w", "schema": PARAMETERS}}
    ask = {"messages": [USER], "response_format": shape, "logit_bias": soon, "seed": 2}
    reply = server.post("/v1/chat/completions", ask)
    message = reply["choices"][0]["message"]
    assert message["reasoning_content"][0] != "{"
    assert 0 < reply["usage"]["completion_tokens_details"]["reasoning_tokens"] < reply["usage"]["completion_tokens"]
    jsonschema.validate(json.loads(message["content"]), PARAMETERS)
    deltas = [
        chunk.choices[0].delta for chunk in server.openai.chat.completions.create(model="tiny", stream=True, **ask)
    ]
    assert "".join(getattr(delta, "reasoning_content", "") for delta in deltas) == message["reasoning_content"]
    assert message["reasoning_content"] in server.post("/apply-template", messages=[USER, message, USER])["prompt"]
    for off in ({"reasoning_effort": "none"}, {"chat_template_kwargs": {"enable_thinking": False}}):
        message = server.post("/v1/chat/completions", ask | off)["choices"][0]["message"]
        assert "reasoning_content" not in message
        jsonschema.validate(json.loads(message["content"]), PARAMETERS)


@pytest.mark.parametrize("family", ["tagged", "generic"])
def test_control_tokens_in_tools_stay_text(serve_template, marked_model, family):
    server = serve_template(marked_model, template(CALLS[family]))

    def prompt_tokens(text):
        call = {"id": "1", "function": {"name": "f", "arguments": json.dumps({text: text})}}
        messages = [USER, {"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": text}]
        tools = [{"type": "function", "function": {"name": "f", "description": text}}]
        return server.post("/v1/chat/completions", messages=messages, tools=tools, max_tokens=1)["usage"][
            "prompt_tokens"
        ]

    assert prompt_tokens("<|im_end|>") == prompt_tokens("<|im_end|?")


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"tool_choice": {"type": "function", "function": {"name": "nope"}}}, "'nope'"),
        ({"tool_choice": "always"}, "tool_choice"),
        ({"tool_choice": "required", "tools": []}, "tool_choice"),
        ({"tools": [{"type": "function", "function": {"name": 'a"b'}}]}, "tools[0].function.name"),
        (
            {"tools": [{"type": "function", "function": {"name": "f", "strict": True, "parameters": {"not": {}}}}]},
            "not",
        ),
        ({"tools": [OTHER] * 1025}, "1024"),
        ({"functions": [{"name": "f"}]}, "'tools'"),
    ],
)
def test_bad_tools_are_named(shared_server, change, named):
    assert named in refusal(shared_server.http.post("/v1/chat/completions", json=ASK | change))


def test_n_replies_share_one_prompt(shared_server):
    create = shared_server.openai.chat.completions.create
    ask = {"model": "tiny", "messages": [{"role": "user", "content": tiny.words(50)}], "max_tokens": 12}
    singles = [create(**ask, seed=5 + i) for i in range(3)]
    wanted = [reply.choices[0].message.content for reply in singles]
    reply = create(**ask, seed=5, n=3)
    assert [(choice.index, choice.message.content) for choice in reply.choices] == list(enumerate(wanted))
    assert reply.usage.prompt_tokens == singles[0].usage.prompt_tokens
    assert reply.usage.completion_tokens == sum(single.usage.completion_tokens for single in singles)
    joined = [""] * 3
    for chunk in create(**ask, seed=5, n=3, stream=True):
        joined[chunk.choices[0].index] += chunk.choices[0].delta.content or ""
    assert joined == wanted


def test_several_prompts_as_a_harness_sends_them(shared_server):
    prompts = [tiny.token_ids(9, seed) for seed in range(3)]
    reply = shared_server.complete(prompts, 0, echo=True)
    assert [choice["logprobs"]["token_logprobs"][1:] for choice in reply["choices"]] == list(
        map(shared_server.score, prompts)
    )
    assert reply["usage"]["prompt_tokens"] == 27
