#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "formats/adapter_file.h"
#include "jobs/stable_names.h"
#include "model/adapter.h"
#include "store/store.h"

namespace giveway::jobs {

/// The adapters that answer to a name. They are read from disk when first asked for. Any thread may use it.
///
/// A job's adapter has a full name of its own. Its suffix is a short name, for the newest adapter that has it. No
/// stable name is also one of those.
class Adapters {
 public:
  struct Origin {
    std::string source;  ///< job, checkpoint, upload or flag
    std::optional<std::string> short_name;
  };

  Adapters(const model::Model& model, store::Store& store) : model_(model), store_(store), stable_(store.database()) {}

  /// Refuses a name that is empty or long, that could be a path or a job's, or that is the base's.
  void check_name(const std::string& name, const std::string& field) const;

  /// Stores an adapter, and returns its object. `pause` is called between the pieces of the write. An upload is
  /// refused if its name is taken or it was made for another base.
  Json add(const std::string& name, const Origin& origin, const formats::AdapterFile& file,
           const std::function<void()>& pause = {});
  /// Serves an adapter for as long as the process runs, and stores nothing.
  void lend(const std::string& name, std::shared_ptr<const model::Adapter> adapter);
  /// Turns that are using it keep it. One that a stable name points to is refused. Given a stable name, it removes
  /// only that.
  void remove(const std::string& name);

  const StableNames& stable_names() const { return stable_; }
  /// Refuses what cannot be a stable name.
  void check_stable(const std::string& name, const std::string& field) const;
  /// Creates a stable name, at the base, if there is none.
  void reserve_stable(const std::string& name, const std::string& field);
  /// Points a stable name to an adapter, and returns its object. With `from`, which is a full name or null for the
  /// base, it refuses if the name points anywhere else.
  Json promote(const std::string& name, const std::string& stable, const Json* from = nullptr);
  Json roll_back(const std::string& stable);

  /// Newest first.
  std::vector<Json> list() const;
  /// By a full, a short or a stable name.
  std::optional<Json> find(const std::string& name) const;
  /// The same, or it fails with kNotFound.
  Json describe(const std::string& name) const;
  std::shared_ptr<const model::Adapter> load(const std::string& name);
  /// That adapter alone, or none for the base.
  model::AdapterSet set_of(const std::optional<std::string>& name) {
    return name ? model::AdapterSet{{load(*name)}} : model::AdapterSet{};
  }

 private:
  struct Lent {
    Json object;
    std::shared_ptr<const model::Adapter> adapter;
  };

  const model::Model& model_;
  store::Store& store_;
  StableNames stable_;
  std::map<std::string, Lent> lent_;  ///< It changes only before serving starts.
  std::mutex writing_;
  std::mutex loading_;
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<const model::Adapter>> loaded_;  ///< By stored file.
  std::deque<std::shared_ptr<const model::Adapter>> recent_;
};

}  // namespace giveway::jobs
