#pragma once

#include <string_view>

#include "base/error.h"
#include "bridge.h"
#include "cxx.h"

namespace giveway::text {

/// Text crosses the bridge as bytes, since cxx's strings refuse what is not UTF-8.
inline rust::Slice<const std::uint8_t> bridge_bytes(std::string_view text) {
  return {reinterpret_cast<const std::uint8_t*>(text.empty() ? "" : text.data()), text.size()};
}

/// Turns a crate's error into a refusal that starts with `what`.
template <typename Call>
auto bridge_call(std::string_view what, const Call& call) {
  try {
    return call();
  } catch (const rust::Error& error) {
    refuse("{}: {}", what, error.what());
  }
}

}  // namespace giveway::text
