#include "base/json.h"

#include <unordered_map>

#include "base/error.h"

namespace giveway {
namespace {

/// The library's destructor allocates, and ends the process if it cannot. This empties a value without allocating.
void dismantle(Json& value) {
  if (!value.is_structured()) return;
  for (Json& inner : value) dismantle(inner);
  value.clear();
}

/// Builds a value within the limits. The library's own builder searches an ordered object for each new key, which
/// takes minutes on a body of a million keys.
class Builder : public nlohmann::json_sax<Json> {
 public:
  Builder(Json& root, std::string_view what) : next_(&root), what_(what) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t&) override { return add(value); }
  bool string(string_t& value) override { return add(std::move(value)); }
  bool binary(binary_t&) override { return false; }
  bool start_object(std::size_t) override { return open(Json::object()); }
  bool start_array(std::size_t) override { return open(Json::array()); }

  bool key(string_t& name) override {
    Open& object = open_.back();
    const auto [place, is_new] = object.places.emplace(name, object.members.size());
    if (is_new) object.members.emplace_back(std::move(name), nullptr);
    next_ = &object.members[place->second].second;
    return true;
  }

  // An ordered object's keys are const, so it would copy every member each time that it grew.
  bool end_object() override {
    auto& members = open_.back().value->get_ref<Json::object_t&>();
    members.reserve(open_.back().members.size());
    for (auto& [name, value] : open_.back().members) members.emplace_back(std::move(name), std::move(value));
    return end_array();
  }

  bool end_array() override {
    open_.pop_back();
    return true;
  }

  bool parse_error(std::size_t, const std::string&, const Json::exception& error) override {
    refuse("{} is not valid JSON: {}.", what_, parse_failure(error));
  }

  void dismantle_open() {
    for (Open& each : open_) {
      for (auto& member : each.members) dismantle(member.second);
    }
  }

 private:
  struct Open {
    Json* value;
    std::vector<std::pair<std::string, Json>> members;
    std::unordered_map<std::string, std::size_t> places;
  };

  bool add(Json value) {
    if (++values_ > kMaxJsonValues) refuse("{} has more than {} values.", what_, kMaxJsonValues);
    if (!open_.empty() && open_.back().value->is_array()) next_ = &open_.back().value->emplace_back();
    *next_ = std::move(value);
    return true;
  }

  bool open(Json empty) {
    if (open_.size() == kMaxJsonDepth) refuse("{} is nested more than {} levels deep.", what_, kMaxJsonDepth);
    add(std::move(empty));
    open_.push_back({next_});
    return true;
  }

  Json* next_;
  std::string_view what_;
  std::vector<Open> open_;
  int values_ = 0;
};

}  // namespace

Json parse_json(std::string_view text, std::string_view what) {
  Json value;
  Builder builder(value, what);
  try {
    Json::sax_parse(text, &builder);
  } catch (const std::bad_alloc&) {
    builder.dismantle_open();
    dismantle(value);
    throw;
  }
  return value;
}

std::string parse_failure(const Json::exception& error) {
  constexpr std::size_t kLongest = 200;  // The parser quotes the token that it stopped in, however long.
  const std::string_view text = error.what();
  const std::size_t dash = text.find(" - ");
  return std::string(text.substr(dash != std::string_view::npos ? dash + 3 : text.find("] ") + 2, kLongest));
}

std::string to_text(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

}  // namespace giveway
