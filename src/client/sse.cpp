#include "client/sse.h"

#include <utility>

namespace giveway::client {

std::vector<std::string> SseParser::feed(std::string_view bytes) {
  constexpr std::string_view kData = "data:";
  std::vector<std::string> events;
  for (const char c : bytes) {
    if (c != '\n') {
      line_ += c;
      continue;
    }
    std::string line = std::exchange(line_, {});
    if (line.ends_with('\r')) line.pop_back();
    if (line.starts_with(kData)) {
      line.erase(0, kData.size());
      if (line.starts_with(' ')) line.erase(0, 1);
      data_ = data_ ? *data_ + '\n' + line : line;
    } else if (line.empty() && data_) {
      events.push_back(std::move(*data_));
      data_.reset();
    }
  }
  return events;
}

}  // namespace giveway::client
