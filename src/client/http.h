#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/error.h"
#include "base/file.h"

namespace giveway::client {

/// One field of a multipart form: a text, or a file that is sent from disk.
struct FormPart {
  std::string name;
  std::variant<std::string, Path> value;
};

struct Request {
  std::string method = "GET";
  std::string url;
  /// Sent as a bearer token unless empty. It never follows a redirect to another scheme, host or port.
  std::string token;
  std::optional<std::string> json;
  std::vector<FormPart> form;
  /// Asks for the body from this byte on.
  std::uint64_t range_start = 0;
  bool follow_redirects = false;
  /// Gives up when nothing arrives for a minute. A turn may rightly be silent for longer.
  bool give_up_on_silence = false;
};

struct Response {
  long status = 0;
  /// Keyed by lower-case name.
  std::map<std::string, std::string> headers;
  /// Whatever was not handed to a sink.
  std::string body;

  bool ok() const { return status >= 200 && status < 300; }
  std::optional<std::string> header(const std::string& name) const;
};

/// Takes a 2xx response's body piece by piece. Returning false hangs up.
using BodySink = std::function<bool(const Response& head, std::string_view bytes)>;

/// The exchange broke off below HTTP. The message is the bare reason, for the caller to put in a sentence.
class TransportError : public Error {
 public:
  TransportError(const std::string& reason, bool connected) : Error(Fault::kInternal, reason), connected_(connected) {}

  bool connected() const { return connected_; }

 private:
  bool connected_;
};

/// Sends a request on a connection of its own, and waits for its end. Safe from any thread.
Response send(const Request& request, const BodySink& sink = {});

/// Percent-encodes one segment of a path, or one value of a query.
std::string url_escape(std::string_view text);

}  // namespace giveway::client
