"""JSON schemas and grammars."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest

from agents import PARAMETERS, USER
from harness import refusal


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


TEXT = {"type": "string"}
NODE = record(label=TEXT, next={"anyOf": [{"type": "null"}, {"$ref": "#/$defs/node"}]})
SCHEMAS = {
    "a person": record(name=TEXT, age={"type": "integer"}, member={"type": "boolean"}),
    "a forecast": PARAMETERS,
    "three fruits": {"type": "array", "items": TEXT, "minItems": 3, "maxItems": 3},
    "a price": record(amount={"type": "number", "minimum": 0, "maximum": 100}, currency={"const": "EUR"}),
    "a booking": record(
        day={"type": "string", "format": "date"}, code={"type": "string", "pattern": "^[A-Z]{2}[0-9]{3}$"}
    ),
    "a short chain": {"$defs": {"node": NODE}, "$ref": "#/$defs/node"},
    "a book": record(
        title=TEXT,
        author=record(first=TEXT, last=TEXT),
        tags={"type": "array", "items": {"enum": ["new", "old"]}, "maxItems": 4},
    ),
    "a shape": {"anyOf": [record(kind={"const": "circle"}, radius={"type": "number"}), record(kind={"const": "dot"})]},
    "a point": {
        "type": "array",
        "prefixItems": [{"type": "integer"}, {"type": "integer"}],
        "items": False,
        "minItems": 2,
    },
    "a note": record(text={"type": "string", "minLength": 5, "maxLength": 40}, urgent={"type": ["boolean", "null"]})
    | {"required": ["text"]},
}


def with_schema(schema):
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "x", "strict": True, "schema": schema}}}


def test_200_seeded_replies_of_a_real_model(serve, real_model):
    server = serve(real_model)

    def choices(subject):
        messages = [{"role": "user", "content": f"Describe {subject} in JSON."}]
        return server.post(
            "/v1/chat/completions", messages=messages, n=20, seed=0, max_tokens=200, **with_schema(SCHEMAS[subject])
        )["choices"]

    with ThreadPoolExecutor(2) as pool:
        replies = dict(zip(SCHEMAS, pool.map(choices, SCHEMAS), strict=True))
    finished = [(subject, each) for subject in SCHEMAS for each in replies[subject] if each["finish_reason"] == "stop"]
    print(f"{len(finished)} of 200 finished")
    assert len(finished) >= 180
    for subject, choice in finished:
        jsonschema.validate(
            json.loads(choice["message"]["content"]), SCHEMAS[subject], format_checker=jsonschema.FormatChecker()
        )


def test_json_object_and_llama_servers_fields(shared_server):
    closing = {str(shared_server.post("/tokenize", content="}")["tokens"][0]): 100}
    assert json.loads(shared_server.chat("ba", response_format={"type": "json_object"}, logit_bias=closing)) == {}
    jsonschema.validate(json.loads(shared_server.chat("ba", json_schema=PARAMETERS)), PARAMETERS)
    choice = shared_server.complete("ba", 99, json_schema=PARAMETERS)["choices"][0]
    jsonschema.validate(json.loads(choice["text"]), PARAMETERS)
    assert choice["finish_reason"] == "stop"


@pytest.mark.parametrize(
    ("grammar", "pattern"),
    [
        ('root ::= "yes" | "no"', "yes|no"),
        (
            '# A list\r\nroot ::= item{2,3}\r\nitem ::= (\r\n  "- " [a-c\\x41]{1,2} "\\n"\r\n)\r\n',
            r"(- [a-cA]{1,2}\n){2,3}",
        ),
        ('root ::= my-sum "."\nmy-sum ::= [0-9] | "(" my-sum "+" [0-9] ")"', r"\(*[0-9](\+[0-9]\))*\."),
        ('root ::= [^\\x00-`c-\\U0010FFFF] "é\\"" [\\]/-]?', r'[ab]é"[\]/-]?'),
        ('root ::= [a-z]{1,3} "a" root | "!"', r"([a-z]{1,3}a)*!"),
    ],
)
def test_gbnf(shared_server, grammar, pattern):
    bias = {str(shared_server.post("/tokenize", content="!")["tokens"][0]): 5}
    reply = shared_server.post("/v1/chat/completions", messages=[USER], grammar=grammar, n=10, seed=0, logit_bias=bias)
    for choice in reply["choices"]:
        assert re.fullmatch(pattern, choice["message"]["content"])


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (with_schema({"type": "array", "uniqueItems": True}), "uniqueItems"),
        (with_schema({"$ref": "#/$defs/absent"}), "absent"),
        (with_schema({"$ref": "http://schemas.invalid/a.json"}), "schemas.invalid"),
        (with_schema({"type": "integer", "minimum": 2, "maximum": 1}), "minimum"),
        (with_schema({"enum": ["a" * 300_000]}), "256 KiB"),
        ({"response_format": {"type": "json_schema", "json_schema": {}}}, "json_schema.schema"),
        ({"response_format": {"type": "yaml"}}, "yaml"),
        ({"grammar": 'root ::= "a" missing'}, "missing"),
        ({"grammar": 'root ::= "a"\nb ::= ("c"'}, "line 2"),
        ({"grammar": 'start ::= "a"'}, "root"),
        ({"grammar": 'root ::= "a"', "json_schema": {}}, "grammar"),
    ],
)
def test_what_cannot_be_enforced_is_named(shared_server, change, named):
    assert named in refusal(shared_server.http.post("/v1/chat/completions", json={"messages": [USER]} | change))


@pytest.mark.parametrize(
    "change",
    [
        with_schema(
            {"$ref": "#/$defs/0", "$defs": {str(i): {"$ref": f"#/$defs/{i + 1}"} for i in range(6000)} | {"6000": TEXT}}
        ),
        {"grammar": "root ::= r0\n" + "".join(f'r{i} ::= "a" r{i + 1}\n' for i in range(9000)) + 'r9000 ::= "b"'},
        {"grammar": "root ::= r0\n" + "".join(f'r{i} ::= "a" r{i + 1}\n' for i in range(9000)) + 'r9000 ::= "b" root?'},
        {"grammar": "root ::= " + "(" * 50_000 + '"a"' + ")" * 50_000},
        {"grammar": 'root ::= "a"' + "?" * 100_000},
    ],
    ids=["references", "rules", "recursive rules", "brackets", "repeats"],
)
def test_depth_does_not_end_the_server(shared_server, change):
    response = shared_server.http.post("/v1/chat/completions", json={"messages": [USER], "max_tokens": 2} | change)
    assert response.status_code in (200, 400), response.text
    assert len(shared_server.answer("ba")) == 8
