#include "client/hub_remote.h"

#include <cerrno>
#include <charconv>
#include <fstream>
#include <system_error>

#include "base/strings.h"
#include "client/reply.h"
#include "client/terminal.h"

namespace giveway::client {
namespace {

constexpr double kMiB = 1 << 20;
constexpr std::uint64_t kLeastSizeForBar = 16 << 20;

/// A large file's own figures are in the headers of the redirect to its store.
std::string linked_header(const Response& response, const std::string& linked, const std::string& plain) {
  return response.header(linked).value_or(response.ok() ? response.header(plain).value_or("") : "");
}

}  // namespace

HubRemote::HubRemote(HubSettings settings, std::string repository)
    : settings_(std::move(settings)), repository_(std::move(repository)) {}

Revision HubRemote::main_revision() const {
  const std::string url = fmt::format("{}/api/models/{}/revision/main", settings_.endpoint, repository_);
  const Json reply = parse_json(call({.url = url, .follow_redirects = true}).body, "The listing at " + url);
  Revision revision{.commit = text_at(reply, "sha")};
  for (const Json& sibling : field(reply, "siblings")) revision.files.push_back(text_at(sibling, "rfilename"));
  return revision;
}

RemoteFile HubRemote::describe(const std::string& commit, const std::string& name) const {
  RemoteFile file{.name = name,
                  .url = fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint, repository_, url_escape(commit),
                                     replace_all(url_escape(name), "%2F", "/"))};
  Response head = call({.method = "HEAD", .url = file.url});
  if (!head.ok() && !head.header("x-linked-size")) {
    head = call({.method = "HEAD", .url = file.url, .follow_redirects = true});
  }

  const std::string etag = linked_header(head, "x-linked-etag", "etag");
  file.etag = replace_all(etag.starts_with("W/") ? etag.substr(2) : etag, "\"", "");
  const std::string size = linked_header(head, "x-linked-size", "content-length");
  if (file.etag.empty() || std::from_chars(size.data(), size.data() + size.size(), file.size).ec != std::errc()) {
    fail("{} gave no etag or size for {}. Check HF_ENDPOINT.", settings_.endpoint, name);
  }
  return file;
}

void HubRemote::download(const RemoteFile& file, const Path& partial) const {
  namespace fs = std::filesystem;
  if (!fs::exists(partial) || fs::file_size(partial) > file.size) File::create(partial);
  if (const std::uint64_t start = fs::file_size(partial); start < file.size) download_from(start, file, partial);
  if (const std::uint64_t size = fs::file_size(partial); size != file.size) {
    fs::remove(partial);
    fail("{} of {} came with {} bytes instead of {}. Try again.", file.name, repository_, size, file.size);
  }
}

void HubRemote::download_from(std::uint64_t start, const RemoteFile& file, const Path& partial) const {
  fmt::print(stderr, "{} {} of {}\n", start > 0 ? "Resuming" : "Downloading", file.name, repository_);
  ProgressBar bar;
  std::ofstream out;
  std::uint64_t done = 0;
  call({.url = file.url, .range_start = start, .follow_redirects = true},
       [&](const Response& head, std::string_view bytes) {
         if (!out.is_open()) {
           // A store that ignores the range sends the whole file.
           done = head.status == 206 ? start : 0;
           out.open(partial, std::ios::binary | (done > 0 ? std::ios::app : std::ios::trunc));
         }
         if (!(out << bytes << std::flush)) {
           fail("Cannot write {}: {}.", partial.string(), std::generic_category().message(errno));
         }
         done += bytes.size();
         if (file.size >= kLeastSizeForBar) {
           bar.update(static_cast<double>(done) / file.size,
                      fmt::format("{:.0f} of {:.0f} MiB", done / kMiB, file.size / kMiB));
         }
         return done <= file.size;
       });
}

Response HubRemote::call(Request request, const BodySink& sink) const {
  request.token = settings_.token;
  request.give_up_on_silence = true;
  Response response;
  try {
    response = send(request, sink);
  } catch (const TransportError& error) {
    fail("Cannot download {} from {} ({}). Check the network and run this again: it goes on where it stopped.",
         repository_, settings_.endpoint, error.what());
  }
  if (response.status == 401 || response.status == 403 || response.status == 404) {
    refuse("Cannot find {} here or at {} (HTTP {}). Check the name, and set HF_TOKEN if it is private or gated.",
           repository_, settings_.endpoint, response.status);
  }
  if (response.status >= 400) fail("{} answered with HTTP {}. Try again later.", request.url, response.status);
  return response;
}

}  // namespace giveway::client
