#pragma once

#include <vector>

#include "http/message.h"

namespace giveway::http {

class Router {
 public:
  using Handler = std::function<void(const std::shared_ptr<Exchange>&)>;

  /// `pattern` may hold one `*`, for any text that is not empty. The longest pattern that matches wins.
  void add(std::string method, std::string pattern, Handler handler);

  /// Null if there is none. It sets the request's wildcard.
  const Handler* find(Request& request) const;
  /// The methods that some route takes at `path`, joined by commas.
  std::string methods_at(std::string_view path) const;

 private:
  struct Route {
    std::string method;
    std::string pattern;
    Handler handler;
  };

  std::vector<Route> routes_;
};

}  // namespace giveway::http
