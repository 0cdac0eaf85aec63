#include "http/router.h"

#include <algorithm>

namespace giveway::http {
namespace {

/// What the `*` stands for, if the pattern matches.
std::optional<std::string_view> match(std::string_view pattern, std::string_view path) {
  const std::size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == path ? std::optional(std::string_view()) : std::nullopt;
  if (path.size() < pattern.size() || !path.starts_with(pattern.substr(0, star)) ||
      !path.ends_with(pattern.substr(star + 1)))
    return std::nullopt;
  return path.substr(star, path.size() - pattern.size() + 1);
}

}  // namespace

void Router::add(std::string method, std::string pattern, Handler handler) {
  const auto shorter =
      std::ranges::find_if(routes_, [&](const Route& route) { return route.pattern.size() < pattern.size(); });
  routes_.insert(shorter, {std::move(method), std::move(pattern), std::move(handler)});
}

const Router::Handler* Router::find(Request& request) const {
  for (const Route& route : routes_) {
    if (const auto wildcard = match(route.pattern, request.path); wildcard && route.method == request.method) {
      request.wildcard = *wildcard;
      return &route.handler;
    }
  }
  return nullptr;
}

std::string Router::methods_at(std::string_view path) const {
  std::string methods;
  for (const Route& route : routes_) {
    if (match(route.pattern, path) && methods.find(route.method) == std::string::npos)
      methods += (methods.empty() ? "" : ", ") + route.method;
  }
  return methods;
}

}  // namespace giveway::http
