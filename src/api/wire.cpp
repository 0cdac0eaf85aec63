#include "api/wire.h"

#include <spdlog/spdlog.h>

#include <charconv>

#include "base/error.h"

namespace giveway::api {
namespace {

constexpr int kLargestPage = 10'000;

const char* error_type(int status) {
  if (status >= 500) return "server_error";
  if (status == 429) return "rate_limit_error";
  if (status == 401) return "authentication_error";
  return status == 403 ? "permission_error" : "invalid_request_error";
}

}  // namespace

http::Response error_response(int status, const std::string& message, const std::string& param,
                              const std::string& code) {
  const auto or_none = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  const Json error = {
      {"message", message}, {"type", error_type(status)}, {"param", or_none(param)}, {"code", or_none(code)}};
  http::Response response{.status = status, .body = to_text({{"error", error}})};
  if (status == 429) response.headers["Retry-After"] = "1";
  return response;
}

http::Response error_response(const std::exception& error) {
  const auto* ours = dynamic_cast<const Error*>(&error);
  if (!ours || ours->fault() == Fault::kInternal) spdlog::error("{}", error.what());
  if (!ours)
    return error_response(500, "The server met an internal error. See its log.");  // Others' messages may hold paths.
  constexpr std::array kStatusByFault = {400, 404, 429, 500};
  return error_response(kStatusByFault[static_cast<std::size_t>(ours->fault())], ours->what(), ours->param(),
                        ours->code());
}

http::Router::Handler json_route(std::function<Json(const http::Request&)> answer) {
  return [answer = std::move(answer)](const std::shared_ptr<http::Exchange>& exchange) {
    exchange->send({.body = to_text(answer(exchange->request()))});
  };
}

Json body_of(const http::Request& request) {
  return request.body.empty() ? Json() : parse_json(request.body, "The request body");
}

Json without_internals(Json document) {
  document.erase("internal");
  return document;
}

Json paged_list(const http::Request& request, int usual_limit,
                const std::function<std::vector<Json>(store::Query)>& fetch) {
  int limit = usual_limit;
  if (const auto text = request.parameter("limit")) {
    const char* end = text->data() + text->size();
    if (const auto [stop, error] = std::from_chars(text->data(), end, limit);
        stop != end || error != std::errc() || limit < 1 || limit > kLargestPage) {
      throw Error(Fault::kInvalid, fmt::format("'limit' must be an integer from 1 to {}.", kLargestPage), "limit");
    }
  }
  std::vector<Json> documents = fetch({.after = request.parameter("after"), .limit = limit + 1});
  const bool more = std::ssize(documents) > limit;
  if (more) documents.pop_back();
  Json data = Json::array();
  for (Json& document : documents) data.push_back(without_internals(std::move(document)));
  return {{"object", "list"},
          {"data", data},
          {"first_id", data.empty() ? Json() : data.front().at("id")},
          {"last_id", data.empty() ? Json() : data.back().at("id")},
          {"has_more", more}};
}

const http::Part& required_part(const http::Request& request, const std::string& name) {
  const auto found = request.form.find(name);
  if (found == request.form.end())
    throw Error(Fault::kInvalid, fmt::format("'{}' is required, as a field of a multipart/form-data body.", name),
                name);
  return found->second;
}

}  // namespace giveway::api
