#include "client/hub_cache.h"

#include <fmt/ranges.h>
#include <sys/file.h>

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "client/terminal.h"

namespace giveway::client {
namespace {

namespace fs = std::filesystem;

bool is_plain_name(const std::string& name) {
  return !name.empty() && name != "." && name != ".." && name.find('/') == std::string::npos &&
         printable_line(name) == name;
}

Path child(const Path& folder, const std::string& name) {
  if (!is_plain_name(name))
    refuse("The hub sent '{}', which is no safe name for a file. Check HF_ENDPOINT.", printable_line(name));
  return folder / name;
}

Path with_folder(const Path& path) {
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  if (error) fail("Cannot create {}: {}. Set HF_HOME to another folder.", path.parent_path().string(), error.message());
  return path;
}

/// The lock lasts while the file is open.
File lock(const Path& path) {
  File file = File::create(with_folder(path));
  if (::flock(file.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    fmt::print(stderr, "Waiting for another process that downloads the same file.\n");
    ::flock(file.descriptor(), LOCK_EX);
  }
  return file;
}

}  // namespace

HubCache::HubCache(const Path& root, const std::string& repository)
    : folder_(root / ("models--" + replace_all(repository, "/", "--"))), locks_(root / ".locks" / folder_.filename()) {}

Path HubCache::snapshot(const std::string& commit) const { return child(folder_ / "snapshots", commit); }

Path HubCache::file(const std::string& commit, const std::string& name) const {
  Path path = snapshot(commit);
  for (const std::string& part : split(name, '/')) path = child(path, part);
  return path;
}

Path HubCache::listing(const std::string& commit) const { return child(folder_ / ".listings", commit); }

std::optional<Revision> HubCache::main_revision() const {
  const Path ref = folder_ / "refs" / "main";
  if (!fs::exists(ref)) return std::nullopt;
  Revision revision{.commit = std::string(trim(read_file(ref)))};
  if (!is_plain_name(revision.commit) || !fs::is_directory(snapshot(revision.commit))) return std::nullopt;
  if (fs::exists(listing(revision.commit))) {
    revision.files = split(read_file(listing(revision.commit)), '\n');
    return revision;
  }
  const Path folder = snapshot(revision.commit);
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    revision.files.push_back(entry.path().lexically_relative(folder));
  }
  return revision;
}

void HubCache::set_main_revision(const Revision& revision) const {
  const File held = lock(locks_ / "main.lock");
  write_file(with_folder(listing(revision.commit)), fmt::to_string(fmt::join(revision.files, "\n")));
  write_file(with_folder(folder_ / "refs" / "main"), revision.commit);
}

void HubCache::store(const std::string& commit, const std::string& name, const std::string& etag,
                     const std::function<void(const Path&)>& complete) const {
  const Path link = file(commit, name);
  const Path blob = child(folder_ / "blobs", etag);
  const File held = lock(locks_ / (etag + ".lock"));
  if (!fs::exists(blob)) {
    const Path partial = blob.string() + ".incomplete";
    complete(with_folder(partial));
    File::open(partial).sync();
    fs::rename(partial, blob);
  }
  if (fs::exists(link)) return;
  fs::remove(link);  // It may dangle.
  fs::create_symlink(blob.lexically_relative(link.parent_path()), with_folder(link));
}

}  // namespace giveway::client
