"""What the tests of tools, structured output and the dialects share.

A model with random weights calls a tool only when a grammar makes it, and ends a value only where the schema does.
"""

import json

PARAMETERS = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "enum": ["Oslo", "Lima"]},
        "days": {"type": "integer", "minimum": 1, "maximum": 9},
    },
    "required": ["city", "days"],
    "additionalProperties": False,
}
FUNCTION = {"name": "weather", "description": "The forecast.", "parameters": PARAMETERS}
CHAT_TOOL = {"type": "function", "function": FUNCTION}
RESPONSES_TOOL = {"type": "function", **FUNCTION}
ANTHROPIC_TOOL = {"name": "weather", "description": "The forecast.", "input_schema": PARAMETERS}
USER = {"role": "user", "content": "ba de"}
RECEIPT = {"queued_ms", "boundaries_missed", "gave_way", "gave_way_ms", "lost_to_training_ms", "slowdown_ppm"}
MARKERS = ["<think>", "</think>", "<tool_call>", "</tool_call>", "[TOOL_CALLS]", "[ARGS]", "<|python_tag|>"]

# How each family's template writes the calls of the message `m`.
EACH = "{% for c in m.tool_calls or [] %}{% set f = c.function %}"
CALLS = {
    "tagged": EACH + "{{ '\\n' if not loop.first }}{{ '<tool_call>\\n' ~ f | tojson ~ '\\n</tool_call>' }}{% endfor %}",
    "xml": EACH + "{{ '\\n' if not loop.first }}{{ '<tool_call>\\n<function=' ~ f.name ~ '>\\n' }}"
    "{% for k, v in f.arguments | items %}{{ '<parameter=' ~ k ~ '>\\n' ~ v ~ '\\n</parameter>\\n' }}{% endfor %}"
    "{{ '</function>\\n</tool_call>' }}{% endfor %}",
    "llama3": EACH + "{{ {'name': f.name, 'parameters': f.arguments} | tojson }}{% endfor %}",
    "mistral list": EACH + "{{ raise_exception('An id has 9 characters') if c.id | length != 9 }}"
    "{{ '[TOOL_CALLS] [' if loop.first else ', ' }}{{ f | tojson }}{{ ']' if loop.last }}{% endfor %}",
    "mistral named": EACH + "[TOOL_CALLS]{{ f.name }}[ARGS]{{ f.arguments | tojson }}{% endfor %}",
    "generic": "",
}
THOUGHT = "{{ '<think>\\n' ~ m.reasoning_content ~ '\\n</think>\\n\\n' if m.reasoning_content }}"
OPENING = "{{ '<think>\\n' if enable_thinking is not false else '<think>\\n\\n</think>\\n\\n' }}"


def template(calls, thinks=False):
    return (
        "{{ '<|im_start|>system\\n' ~ tools | tojson ~ '<|im_end|>\\n' if tools }}"
        "{% for m in messages %}{{ '<|im_start|>' ~ m.role ~ '\\n' }}"
        + (THOUGHT if thinks else "")
        + "{{ m.content }}"
        + calls
        + "{{ '<|im_end|>\\n' }}{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}"
        + (OPENING if thinks else "")
        + "{% endif %}"
    )


def events(server, path, body):
    """A stream of named events, with each name checked against its data."""
    response = server.http.post(path, json=body | {"stream": True})
    assert response.status_code == 200, response.text
    frames = [dict(line.split(": ", 1) for line in frame.split("\n")) for frame in response.text.split("\n\n")[:-1]]
    parsed = [json.loads(frame["data"]) for frame in frames]
    assert [frame["event"] for frame in frames] == [event["type"] for event in parsed]
    return parsed


def kinds(stream):
    """The events' types, with a run of one type as one."""
    names = [event["type"] for event in stream]
    return [name for i, name in enumerate(names) if i == 0 or name != names[i - 1]]
