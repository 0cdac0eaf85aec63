#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace giveway::client {

/// Splits server-sent events, however the network cut them. Comments and all fields but `data` are dropped.
class SseParser {
 public:
  /// The data of each event that these bytes complete.
  std::vector<std::string> feed(std::string_view bytes);

 private:
  std::string line_;
  std::optional<std::string> data_;
};

}  // namespace giveway::client
