#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "formats/adapter_file.h"
#include "model/adapter.h"
#include "store/store.h"

namespace giveway::jobs {

/// The adapters that answer to a name. They are read from disk when first asked for. Any thread may use it.
///
/// A job's adapter has a full name of its own. Its suffix is a short name, for the newest adapter that has it.
class Adapters {
 public:
  struct Origin {
    std::string source;  ///< job, checkpoint or upload
    std::optional<std::string> short_name;
  };

  Adapters(const model::Model& model, store::Store& store) : model_(model), store_(store) {}

  /// Refuses a name that is empty or long, that could be a path or a job's, or that is the base's.
  void check_name(const std::string& name, const std::string& field) const;

  /// Stores an adapter, and returns its object. `pause` is called between the pieces of the write. An upload is
  /// refused if its name is taken or it was made for another base.
  Json add(const std::string& name, const Origin& origin, const formats::AdapterFile& file,
           const std::function<void()>& pause = {});
  /// Serves an adapter for as long as the process runs, and stores nothing.
  void lend(const std::string& name, std::shared_ptr<const model::Adapter> adapter);
  /// Turns that are using it keep it.
  void remove(const std::string& name);

  /// Newest first.
  std::vector<Json> list() const;
  /// By a full or a short name.
  std::optional<Json> find(const std::string& name) const;
  /// The same, or it fails with kNotFound.
  Json describe(const std::string& name) const;
  std::shared_ptr<const model::Adapter> load(const std::string& name);

 private:
  struct Lent {
    Json object;
    std::shared_ptr<const model::Adapter> adapter;
  };

  const model::Model& model_;
  store::Store& store_;
  std::map<std::string, Lent> lent_;  ///< It changes only before serving starts.
  std::mutex writing_;
  std::mutex loading_;
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<const model::Adapter>> loaded_;  ///< By stored file.
  std::deque<std::shared_ptr<const model::Adapter>> recent_;
};

}  // namespace giveway::jobs
