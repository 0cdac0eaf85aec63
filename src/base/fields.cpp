#include "base/fields.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/strings.h"

namespace giveway {

std::vector<std::string> FieldUse::unused(const Json& document) const {
  std::vector<std::string> paths;
  collect(document, "", paths);
  std::ranges::sort(paths);
  paths.erase(std::unique(paths.begin(), paths.end()), paths.end());
  return paths;
}

void FieldUse::collect(const Json& value, const std::string& path, std::vector<std::string>& paths) const {
  if (value.is_array()) {
    for (const Json& item : value) collect(item, path + "[]", paths);
  }
  if (!value.is_object() || !viewed_.contains(&value)) return;
  for (const auto& [key, member] : value.items()) {
    if (member.empty() || (member.is_string() && trim(member.get_ref<const std::string&>()).empty())) continue;
    std::string member_path = path.empty() ? key : fmt::format("{}.{}", path, key);
    if (read_.contains(&member)) {
      collect(member, member_path, paths);
    } else {
      paths.push_back(std::move(member_path));
    }
  }
}

Fields::Fields(const Json& object, std::string path, FieldUse* use)
    : object_(&object), path_(std::move(path)), use_(use) {
  if (use) use->viewed_.insert(&object);
  if (object.is_object() || object.is_null()) return;
  const std::string subject = path_.empty() ? "The top level" : "'" + path_ + "'";
  throw Error(Fault::kInvalid, fmt::format("{} must be a JSON object, but is of type {}.", subject, object.type_name()),
              path_);
}

const Json* Fields::find(std::string_view key) const {
  const Json* value = peek(key);
  if (value && use_) use_->read_.insert(value);
  return value;
}

const Json* Fields::peek(std::string_view key) const {
  const auto found = object_->find(std::string(key));
  return found == object_->end() || found->is_null() ? nullptr : &*found;
}

std::optional<std::string> Fields::string(std::string_view key) const {
  const Json* value = find(key);
  if (!value) return std::nullopt;
  if (!value->is_string()) reject(key, "must be a string");
  return value->get<std::string>();
}

std::string Fields::required_string(std::string_view key) const {
  std::optional<std::string> value = string(key);
  if (!value) reject(key, "is required");
  return std::move(*value);
}

std::optional<bool> Fields::boolean(std::string_view key) const {
  const Json* value = find(key);
  if (!value) return std::nullopt;
  if (!value->is_boolean()) reject(key, "must be true or false");
  return value->get<bool>();
}

std::optional<double> Fields::number(std::string_view key, double min, double max) const {
  const Json* value = find(key);
  if (!value) return std::nullopt;
  if (!value->is_number() || value->get<double>() < min || value->get<double>() > max) {
    reject(key, fmt::format("must be a number from {} to {}", min, max));
  }
  return value->get<double>();
}

std::optional<int> Fields::integer(std::string_view key, int min, int max) const {
  const Json* value = find(key);
  if (!value) return std::nullopt;
  const double number = value->is_number() ? value->get<double>() : std::nan("");
  if (number == std::floor(number) && number >= min && number <= max) return static_cast<int>(number);
  if (min == std::numeric_limits<int>::min()) reject(key, "must be an integer of 32 bits");
  reject(key, fmt::format("must be an integer from {} to {}", min, max));
}

std::optional<std::int64_t> Fields::wide_integer(std::string_view key) const {
  const Json* value = find(key);
  if (!value) return std::nullopt;
  if (!value->is_number_integer()) reject(key, "must be an integer");
  return value->get<std::int64_t>();
}

std::optional<std::string> Fields::one_of(std::string_view key, std::initializer_list<std::string_view> choices) const {
  std::optional<std::string> value = string(key);
  if (value && std::ranges::find(choices, *value) == choices.end()) {
    reject(key, fmt::format("is '{}', but must be one of: {}", *value, fmt::join(choices, ", ")));
  }
  return value;
}

const Json* Fields::array(std::string_view key) const {
  const Json* value = find(key);
  if (value && !value->is_array()) reject(key, "must be an array");
  return value;
}

std::vector<Fields> Fields::objects(std::string_view key, std::size_t most) const {
  const Json* values = array(key);
  return values ? objects_of(*values, path(key), most, use_) : std::vector<Fields>();
}

std::vector<Fields> objects_of(const Json& array, const std::string& path, std::size_t most, FieldUse* use) {
  if (array.size() > most) {
    throw Error(Fault::kInvalid, fmt::format("'{}' has {} entries, and the limit is {}.", path, array.size(), most),
                path);
  }
  std::vector<Fields> objects;
  for (const Json& value : array) objects.emplace_back(value, fmt::format("{}[{}]", path, objects.size()), use);
  return objects;
}

Fields Fields::object(std::string_view key) const {
  static const Json absent;
  const Json* value = find(key);
  return Fields(value ? *value : absent, path(key), use_);
}

std::string Fields::path(std::string_view key) const {
  return path_.empty() ? std::string(key) : fmt::format("{}.{}", path_, key);
}

void Fields::reject(std::string_view key, std::string_view problem) const {
  throw Error(Fault::kInvalid, fmt::format("'{}' {}.", path(key), problem), path(key));
}

}  // namespace giveway
