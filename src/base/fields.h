#pragma once

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "base/json.h"

namespace giveway {

/// What some Fields have read of a document, to tell its user of the rest.
class FieldUse {
 public:
  /// The paths of the members that hold something and were not read, each once, as in "messages[].note".
  std::vector<std::string> unused(const Json& document) const;

 private:
  friend class Fields;

  void collect(const Json& value, const std::string& path, std::vector<std::string>& paths) const;

  std::unordered_set<const Json*> viewed_;  ///< Objects that were read member by member. Others count as used whole.
  std::unordered_set<const Json*> read_;
};

/// Typed access to a JSON object that a user wrote. A null counts as absent. A wrong type or range is an Error that
/// names the field by its whole path. The object must outlive this view.
class Fields {
 public:
  /// `path` names the object itself, such as "messages[2]". A null stands for an empty object.
  /// `use` is told what is read, here and through object() and objects().
  explicit Fields(const Json& object, std::string path = {}, FieldUse* use = nullptr);

  const Json* find(std::string_view key) const;
  /// The same, but it does not count as a use.
  const Json* peek(std::string_view key) const;
  bool has(std::string_view key) const { return peek(key) != nullptr; }

  std::optional<std::string> string(std::string_view key) const;
  std::string required_string(std::string_view key) const;
  std::optional<bool> boolean(std::string_view key) const;
  std::optional<double> number(std::string_view key, double min, double max) const;
  std::optional<int> integer(std::string_view key, int min, int max = std::numeric_limits<int>::max()) const;
  /// Any 64-bit integer, signed or not, as its bits.
  std::optional<std::int64_t> wide_integer(std::string_view key) const;
  std::optional<std::string> one_of(std::string_view key, std::initializer_list<std::string_view> choices) const;
  const Json* array(std::string_view key) const;
  /// The objects in an array. An absent array has none.
  std::vector<Fields> objects(std::string_view key, std::size_t most = SIZE_MAX) const;
  /// An absent object reads as an empty one.
  Fields object(std::string_view key) const;

  const Json& json() const { return *object_; }
  const std::string& path() const { return path_; }
  std::string path(std::string_view key) const;
  /// Throws "'path.key' <problem>."
  [[noreturn]] void reject(std::string_view key, std::string_view problem) const;

 private:
  const Json* object_;
  std::string path_;
  FieldUse* use_;
};

/// The objects in the array that `path` names. More than `most` are refused.
std::vector<Fields> objects_of(const Json& array, const std::string& path, std::size_t most = SIZE_MAX,
                               FieldUse* use = nullptr);

}  // namespace giveway
