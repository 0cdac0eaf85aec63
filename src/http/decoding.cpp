#include "http/decoding.h"

#include <sys/mman.h>

#include <boost/beast/http/rfc7230.hpp>
#include <boost/url/pct_string_view.hpp>

#include "base/error.h"
#include "base/strings.h"

namespace giveway::http {
namespace {

constexpr std::size_t kMostParts = 64;
constexpr std::size_t kLongestBoundary = 256;
constexpr std::size_t kLongestPartHead = 8192;

/// People type a bare % in a URL, as in a name such as 100%. It stands for itself, where Boost.URL would refuse it.
std::string percent_decoded(std::string_view text, bool plus_is_space) {
  std::string valid;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const bool is_bare = text[i] == '%' && !boost::urls::make_pct_string_view(text.substr(i, 3));
    valid += is_bare ? "%25" : text.substr(i, 1);
  }
  return boost::urls::pct_string_view(valid).decode(boost::urls::encoding_opts(plus_is_space));
}

/// The `name=value` pairs after the first semicolon of a header.
Values parameters_of(std::string_view header) {
  Values values;
  header.remove_prefix(std::min(header.find(';'), header.size()));
  for (const auto& [name, value] : boost::beast::http::param_list(header))
    values.emplace(to_lower(std::string(name)), value);
  return values;
}

void add_part(std::string_view text, Request& request) {
  const std::size_t blank = text.substr(0, kLongestPartHead).find("\r\n\r\n");
  if (blank == std::string_view::npos) refuse("A part of the form has no headers.");
  for (const std::string& line : split(text.substr(0, blank), '\n')) {
    if (!to_lower(line).starts_with("content-disposition:")) continue;
    Values named = parameters_of(trim(line));
    request.form[named["name"]] = {named["filename"], text.substr(blank + 4)};
  }
}

}  // namespace

void decode_target(std::string_view target, Request& request) {
  const std::size_t mark = target.find('?');
  request.path = percent_decoded(target.substr(0, mark), false);
  if (mark == std::string_view::npos) return;
  // Boost.URL's parser of whole queries refuses quotes and braces, which curl sends as they are typed.
  for (const std::string& pair : split(target.substr(mark + 1), '&')) {
    const std::size_t equals = std::min(pair.find('='), pair.size());
    const std::string value = pair.substr(std::min(equals + 1, pair.size()));
    request.query[percent_decoded(pair.substr(0, equals), true)] = percent_decoded(value, true);
  }
}

void decode_form(const File& spool, Request& request) {
  const std::string boundary = parameters_of(request.header("content-type").value_or(""))["boundary"];
  const std::size_t size = spool.size();
  if (boundary.empty() || size == 0)
    refuse("The form has no {}.", size == 0 ? "parts" : "boundary in its Content-Type");
  if (boundary.size() > kLongestBoundary) refuse("The form's boundary is longer than {} bytes.", kLongestBoundary);
  void* mapped = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, spool.descriptor(), 0);
  if (mapped == MAP_FAILED) fail("The upload cannot be read back.");
  request.form_storage.reset(mapped, [size](void* start) { ::munmap(start, size); });

  const std::string delimiter = "\r\n--" + boundary;
  std::string_view rest(static_cast<const char*>(mapped), size);
  const auto take_until = [&](std::string_view mark) {
    const std::size_t at = rest.find(mark);
    if (at == std::string_view::npos) refuse("The form is cut short: its closing boundary is missing.");
    return std::exchange(rest, rest.substr(at + mark.size())).substr(0, at);
  };
  take_until(delimiter.substr(2));
  for (std::size_t parts = 0; !rest.starts_with("--"); ++parts) {
    if (parts == kMostParts) refuse("The form has more than {} parts.", kMostParts);
    add_part(take_until(delimiter), request);
  }
}

}  // namespace giveway::http
