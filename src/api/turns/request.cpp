#include "api/turns/request.h"

#include <random>

#include "api/wire.h"
#include "base/error.h"
#include "base/strings.h"

namespace giveway::api {
namespace {

constexpr int kLowestInt = std::numeric_limits<int>::min();
constexpr std::size_t kMostStops = 64;
constexpr std::size_t kLongestStop = 4096;
/// A bias of -100, OpenAI's lowest, bans a token. This does so at any temperature.
constexpr float kBanned = -1e30F;

int read_priority(const http::Request& request, const Fields& body) {
  std::optional<int> priority = 0;
  if (const auto header = request.header("x-priority")) {
    priority = whole_number(trim(*header));
    if (!priority)
      throw Error(Fault::kInvalid, fmt::format("X-Priority must be an integer, not '{}'.", *header), "priority");
  }
  return body.integer("priority", kLowestInt).value_or(*priority);
}

std::map<Token, float> read_bias(const Fields& biases, int vocabulary) {
  std::map<Token, float> bias;
  for (const auto& entry : biases.json().items()) {
    const int token = whole_number(entry.key()).value_or(-1);
    if (token < 0 || token >= vocabulary)
      biases.reject(entry.key(), fmt::format("is no token's id: they go from 0 to {}", vocabulary - 1));
    const Json alone = {{entry.key(), entry.value()}};  // Looking it up among all of them would be quadratic.
    const auto value = static_cast<float>(Fields(alone, biases.path()).number(entry.key(), -100, 100).value_or(0));
    bias[token] = value <= -100 ? kBanned : value;
  }
  return bias;
}

infer::Sampling read_sampling(const Fields& body, const model::Config& config) {
  const model::UsualSampling& usual = config.sampling;
  const auto number = [&](std::string_view key, double min, double max, double otherwise) {
    return static_cast<float>(body.number(key, min, max).value_or(otherwise));
  };
  return {.temperature = number("temperature", 0, 100, usual.temperature),
          .top_k = std::max(0, body.integer("top_k", -1).value_or(usual.top_k)),
          .top_p = number("top_p", 0, 1, usual.top_p),
          .min_p = number("min_p", 0, 1, usual.min_p),
          .presence_penalty = number("presence_penalty", -2, 2, 0),
          .frequency_penalty = number("frequency_penalty", -2, 2, 0),
          .repeat_penalty = number(body.has("repeat_penalty") ? "repeat_penalty" : "repetition_penalty", 0.01, 100,
                                   usual.repeat_penalty),
          .logit_bias = read_bias(body.object("logit_bias"), config.vocabulary),
          // llama-server's clients send -1 for no seed.
          .seed = body.wide_integer("seed").value_or(-1) == -1
                      ? std::random_device()()
                      : static_cast<std::uint64_t>(body.wide_integer("seed").value_or(0))};
}

std::vector<std::string> read_stops(const Fields& body) {
  const char* key = body.has("stop_sequences") ? "stop_sequences" : "stop";
  const Json* given = body.find(key);
  std::vector<std::string> stops;
  for (const Json& stop : !given ? Json::array() : given->is_array() ? *given : Json::array({*given})) {
    if (!stop.is_string() || stops.size() == kMostStops)
      body.reject(key, fmt::format("must be a string, or an array of up to {} strings", kMostStops));
    if (stop.get_ref<const std::string&>().size() > kLongestStop)
      body.reject(key, fmt::format("must each be at most {} bytes", kLongestStop));
    if (!stop.get_ref<const std::string&>().empty()) stops.push_back(stop);
  }
  return stops;
}

}  // namespace

ParsedTurn read_turn(const Context& context, const http::Request& request, const Fields& body) {
  const ModelRef model = context.names.resolve(body.string("model"));
  const std::optional<std::string>& adapter = model.adapter;
  ParsedTurn turn;
  turn.base = &model.base;
  turn.model = model.name();
  turn.stops = read_stops(body);
  if (body.boolean("store").value_or(false) || context.recorder.keeps_all()) {
    turn.record = std::make_shared<learn::Record>();
    turn.record->route = request.path;
    turn.record->model = body.string("model").value_or(turn.model);
    turn.record->adapter = adapter;
    turn.record->metadata = read_metadata(body);
    turn.record->deletions_before = context.recorder.deletions();
  }
  engine::TurnRequest& asked = turn.request;
  if (!adapter || body.has("lora")) asked.adapters = context.slots.in_use(body.array("lora"));
  if (adapter) asked.adapters.push_back({model.base.adapters().load(*adapter)});
  asked.priority = read_priority(request, body);
  asked.sampling = read_sampling(body, model.base.config());
  asked.use_cache = body.boolean("cache_prompt").value_or(true);
  for (const char* key : {"max_tokens", "max_completion_tokens", "max_output_tokens"}) {
    if (body.has(key)) asked.max_tokens = body.integer(key, -1);
  }
  if (asked.max_tokens == -1) asked.max_tokens.reset();  // llama-server's spelling of no limit.
  asked.end_tokens = model.base.tokenizer().end_tokens();
  if (body.boolean("ignore_eos").value_or(false)) {
    for (const Token token : asked.end_tokens)
      asked.sampling.logit_bias[token] = kBanned;  // A grammar can still force one.
  }
  return turn;
}

void set_shape(ParsedTurn& turn, chat::ReplyShape shape) {
  turn.request.sampling.constraint = turn.base->prompter().constraint(shape);
  turn.shape = std::make_shared<const chat::ReplyShape>(std::move(shape));
}

void set_conversation(ParsedTurn& turn, const chat::Conversation& conversation, chat::ReplyShape shape) {
  // The named adapter is the last, so its instruction goes before those of the adapters that apply by default.
  std::optional<chat::Conversation> instructed;
  for (const model::AdapterUse& use : turn.request.adapters) {
    if (use.scale != 0 && use.adapter->instruction())
      instructed.emplace(conversation).default_system(use.adapter->instruction());
  }
  turn.request.prompt =
      turn.base->prompter().prompt(instructed ? *instructed : conversation, shape, turn.base->limits().context);
  if (turn.record) turn.record->conversation = conversation;
  set_shape(turn, std::move(shape));
}

void add_choices(const ParsedTurn& turn, int count, std::vector<ParsedTurn>& turns) {
  for (int i = 0; i < count; ++i) {
    infer::Sampling& sampling = turns.emplace_back(turn).request.sampling;
    sampling.seed += i;
    if (sampling.constraint) sampling.constraint = sampling.constraint->copy();
  }
}

Tokens read_tokens(const catalog::Base& base, const Fields& body, std::string_view key, const Json& array) {
  const int vocabulary = base.config().vocabulary;
  Tokens tokens;
  for (const Json& id : array) {
    if (!id.is_number_integer() || id < 0 || id >= vocabulary)
      body.reject(key, fmt::format("must hold only tokens' ids, from 0 to {}", vocabulary - 1));
    tokens.push_back(id);
  }
  return tokens;
}

}  // namespace giveway::api
