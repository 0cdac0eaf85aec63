// The official SDKs against a running server. tests/e2e/test_dialects.py starts it, on a model with random weights.
const assert = require("node:assert/strict");
const { test } = require("node:test");

const { Anthropic } = require("@anthropic-ai/sdk");
const { zodOutputFormat } = require("@anthropic-ai/sdk/helpers/zod");
const { OpenAI } = require("openai");
const { zodFunction, zodResponseFormat, zodResponsesFunction, zodTextFormat } = require("openai/helpers/zod");
const { z } = require("zod");

const openai = new OpenAI({ baseURL: `${process.env.SERVER_URL}/v1`, apiKey: "none", maxRetries: 0 });
const anthropic = new Anthropic({ baseURL: process.env.SERVER_URL, apiKey: "none", maxRetries: 0 });
const model = "tiny";
const user = { role: "user", content: "ba de" };
const Place = z.object({ city: z.enum(["Oslo", "Lima"]), today: z.boolean() });
const ROUNDS = 4;

test("chat: a stream joins to the whole reply", async () => {
  const ask = { model, messages: [user], max_tokens: 30, seed: 1 };
  const whole = await openai.chat.completions.create(ask);
  assert.equal(await openai.chat.completions.stream(ask).finalContent(), whole.choices[0].message.content);
});

test("chat: typed parsing", async () => {
  const response_format = zodResponseFormat(Place, "place");
  const reply = await openai.chat.completions.parse({ model, messages: [user], response_format });
  assert.ok(Place.safeParse(reply.choices[0].message.parsed).success);
});

test("chat: the tool runner loops", async () => {
  const places = [];
  const tools = [zodFunction({ name: "weather", parameters: Place, function: (place) => places.push(place) })];
  const ask = { model, messages: [user], tools, tool_choice: "required", parallel_tool_calls: false, stream: true };
  await openai.chat.completions.runTools(ask, { maxChatCompletions: ROUNDS }).done();
  assert.equal(z.array(Place).parse(places).length, ROUNDS);
});

test("responses: typed parsing of a stream", async () => {
  const stream = openai.responses.stream({ model, input: "ba", text: { format: zodTextFormat(Place, "place") } });
  let text = "";
  stream.on("response.output_text.delta", (event) => (text += event.delta));
  assert.deepEqual((await stream.finalResponse()).output_parsed, Place.parse(JSON.parse(text)));
});

test("responses: a tool loop", async () => {
  const tools = [zodResponsesFunction({ name: "weather", parameters: Place })];
  const input = [user];
  for (let round = 0; round < ROUNDS; round++) {
    const ask = { model, input, tools, tool_choice: "required", parallel_tool_calls: false, store: false };
    const [call] = (await openai.responses.stream(ask).finalResponse()).output;
    assert.ok(Place.safeParse(call.parsed_arguments).success);
    input.push(call, { type: "function_call_output", call_id: call.call_id, output: "Rain" });
  }
});

test("messages: a stream joins to the whole message", async () => {
  const ask = { model, messages: [user], max_tokens: 30, seed: 1 };
  const whole = await anthropic.messages.create(ask);
  assert.equal(await anthropic.messages.stream(ask).finalText(), whole.content[0].text);
});

test("messages: typed parsing", async () => {
  const output_config = { format: zodOutputFormat(z.object({ today: z.boolean() })) };
  const reply = await anthropic.messages.parse({ model, messages: [user], max_tokens: 99, output_config });
  assert.equal(typeof reply.parsed_output.today, "boolean");
});

test("messages: a tool loop", async () => {
  const tools = [{ name: "weather", input_schema: z.toJSONSchema(Place) }];
  const messages = [user];
  for (let round = 0; round < ROUNDS; round++) {
    const ask = { model, messages, max_tokens: 200, tools, tool_choice: { type: "tool", name: "weather" } };
    const { content, stop_reason } = await anthropic.messages.stream(ask).finalMessage();
    assert.equal(stop_reason, "tool_use");
    assert.ok(Place.safeParse(content[0].input).success);
    const result = { type: "tool_result", tool_use_id: content[0].id, content: "Rain" };
    messages.push({ role: "assistant", content }, { role: "user", content: [result] });
  }
});
