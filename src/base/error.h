#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>

namespace giveway {

/// Whose fault a failure is. Each wire dialect maps it to a status and an error type.
enum class Fault : std::uint8_t { kInvalid, kNotFound, kBusy, kInternal };

/// Fails one request, job or command. The message is for the user, and names the cause.
class Error : public std::runtime_error {
 public:
  Error(Fault fault, const std::string& message, std::string param = {}, std::string code = {})
      : std::runtime_error(message), fault_(fault), param_(std::move(param)), code_(std::move(code)) {}

  Fault fault() const { return fault_; }
  /// The request's field at fault, or empty.
  const std::string& param() const { return param_; }
  /// A name that programs match on, or empty.
  const std::string& code() const { return code_; }

 private:
  Fault fault_;
  std::string param_;
  std::string code_;
};

/// Refuses bad input.
template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(Fault::kInvalid, fmt::format(format, std::forward<Args>(args)...));
}

/// Reports a failure that is not the input's fault.
template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(Fault::kInternal, fmt::format(format, std::forward<Args>(args)...));
}

/// Agents know an overflow by these words and this code.
[[noreturn]] void refuse_long_prompt(std::size_t tokens, int most, bool estimated = false);

/// Aborts when an invariant is broken. No input can reach one.
void invariant(bool holds, const char* what);

}  // namespace giveway
