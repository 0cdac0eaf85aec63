"""What holds in every dialect."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest

import tiny
from agents import ANTHROPIC_TOOL, CHAT_TOOL, PARAMETERS, RECEIPT, RESPONSES_TOOL, USER
from harness import ROOT, environment, wait_for

PATHS = ["/v1/chat/completions", "/v1/responses", "/v1/messages"]


# Each loop is sent a tool's result, and yields a round's arguments, prompt tokens and cached tokens.
def chat_loop(server, model, opening):
    messages = [opening]
    while True:
        reply = server.openai.chat.completions.create(
            model=model, messages=messages, tools=[CHAT_TOOL], tool_choice="required", parallel_tool_calls=False
        )
        (call,) = reply.choices[0].message.tool_calls
        result = yield (
            json.loads(call.function.arguments),
            reply.usage.prompt_tokens,
            reply.usage.prompt_tokens_details.cached_tokens,
        )
        messages += [reply.choices[0].message, {"role": "tool", "tool_call_id": call.id, "content": result}]


def responses_loop(server, model, opening):
    more = {"input": [opening]}
    while True:
        with server.openai.responses.stream(
            model=model, tools=[RESPONSES_TOOL], tool_choice="required", parallel_tool_calls=False, **more
        ) as stream:
            reply = stream.get_final_response()
        (call,) = reply.output
        result = yield (
            json.loads(call.arguments),
            reply.usage.input_tokens,
            reply.usage.input_tokens_details.cached_tokens,
        )
        more = {
            "previous_response_id": reply.id,
            "input": [{"type": "function_call_output", "call_id": call.call_id, "output": result}],
        }


def messages_loop(server, model, opening):
    messages = [opening]
    choice = {"type": "any", "disable_parallel_tool_use": True}
    while True:
        with server.anthropic.messages.stream(
            model=model, max_tokens=200, messages=messages, tools=[ANTHROPIC_TOOL], tool_choice=choice
        ) as stream:
            reply = stream.get_final_message()
        (call,) = reply.content
        cached = reply.usage.cache_read_input_tokens
        result = yield call.input, reply.usage.input_tokens + cached, cached
        block = {"type": "tool_result", "tool_use_id": call.id, "content": [{"type": "text", "text": result}]}
        messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": [block]}]


@pytest.mark.parametrize("loop", [chat_loop, responses_loop, messages_loop])
def test_each_round_of_a_tool_loop_reads_only_its_new_tokens(serve, real_model, loop):
    server = serve(real_model)
    rounds = loop(
        server, server.get("/v1/models")["data"][0]["id"], {"role": "user", "content": "Will it rain in Oslo?"}
    )
    _, before, _ = next(rounds)
    for number in range(9):
        server.chat(f"Write a title for chat {number}.", max_tokens=4)
        arguments, prompt, cached = rounds.send(f"Rain on day {number}.")
        jsonschema.validate(arguments, PARAMETERS)
        assert before <= cached < prompt
        before = prompt


def body_for(path, text, **fields):
    return {"input" if path == "/v1/responses" else "messages": [USER | {"content": text}], "max_tokens": 8} | fields


@pytest.mark.parametrize("path", PATHS)
def test_adapters_and_receipts(shared_server, path):
    def text_of(reply):
        if "choices" in reply:
            return reply["choices"][0]["message"]["content"]
        return reply.get("output", [reply])[0]["content"][0]["text"]

    name = shared_server.train([tiny.chat_row("ba", "ki lo")] * 4, epochs=8, learning_rate=0.01)["fine_tuned_model"]
    reply = shared_server.post(path, body_for(path, "ba", model=name, temperature=0))
    assert (reply["model"], text_of(reply), set(reply["giveway"])) == (name, "ki lo", RECEIPT)
    assert text_of(shared_server.post(path, body_for(path, "ba", temperature=0))) != "ki lo"
    assert shared_server.http.post(path, json=body_for(path, "ba", stream=True)).text.count('"slowdown_ppm"') == 1


@pytest.mark.parametrize("path", PATHS)
def test_priority(shared_server, path):
    for number, sent in enumerate([{"json": {"priority": -3}}, {"headers": {"X-Priority": "-3"}}]):
        body = body_for(
            path, tiny.words(1200, number), cache_prompt=False, max_tokens=1000, ignore_eos=True
        ) | sent.get("json", {})
        with ThreadPoolExecutor() as pool:
            reply = pool.submit(shared_server.http.post, path, json=body, headers=sent.get("headers"))
            (turn,) = wait_for(lambda: shared_server.get("/v1/status")["turns"])
        assert (turn["priority"], reply.result().status_code) == (-3, 200)


def test_the_sdks_for_node(shared_server):
    modules = subprocess.check_output([ROOT / "scripts" / "node-env.sh"], text=True).strip()
    env = environment({"NODE_PATH": modules, "SERVER_URL": shared_server.url})
    done = subprocess.run(
        ["node", "--test", ROOT / "tests" / "node" / "sdks.test.js"], env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
