#pragma once

#include <memory>
#include <optional>

#include "chat/call_format.h"
#include "chat/parts.h"
#include "chat/tools.h"

namespace giveway::chat {

/// Reads one call, from after its opener. It takes a byte at a time, so how the text was cut cannot matter.
class CallReader {
 public:
  enum class Step : std::uint8_t { kMore, kDone, kNotACall };

  virtual ~CallReader() = default;

  /// Adds a kCall once the name is known, and then kArguments. After the kCall it never says kNotACall.
  virtual Step add(char byte, Parts& out) = 0;
};

/// An object with `name`, and `arguments` or `parameters`. If `known` is given, other names are no call.
std::unique_ptr<CallReader> json_call_reader(const std::vector<Tool>* known);
std::unique_ptr<CallReader> named_call_reader();
/// The tools' schemas say which values are strings.
std::unique_ptr<CallReader> xml_call_reader(const std::vector<Tool>& tools);

/// Whether XML holds a value of this schema as it is. It holds any other as JSON.
bool is_plain_string(const Json& schema);

/// Passes bytes on until a marker has come, and holds back those that may begin it.
class Until {
 public:
  explicit Until(std::string_view marker) : marker_(marker) {}

  /// What surely comes before the marker.
  std::string add(char byte);
  bool found() const { return held_ == marker_; }
  const std::string& held() const { return held_; }

 private:
  std::string_view marker_;
  std::string held_;
};

inline bool is_space(char byte) { return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t'; }

}  // namespace giveway::chat
