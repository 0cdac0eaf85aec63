#include "cli/export.h"

#include "base/error.h"
#include "base/scratch_folder.h"
#include "cli/adapters.h"
#include "client/output.h"
#include "client/reply.h"

namespace giveway::cli {
namespace {

void create_folder(const Path& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) refuse("Cannot create the folder {}: {}. Give another --output.", path.string(), error.message());
}

void export_peft(const client::Server& server, const std::string& route, const ExportOptions& options) {
  // The config comes first, so that an unknown name leaves no empty folder behind.
  const Json config = server.get(route + "&file=" + kPeftConfig);
  const Path folder = options.path;
  create_folder(folder);
  server.download(route, folder / kPeftWeights);
  write_file(folder / kPeftConfig, config.dump(2) + "\n");
  const std::string base = client::text_at(config, "base_model_name_or_path");
  // An id with a type is that of a GGUF file, which PEFT cannot load.
  if (!options.base_id && (base.find('/') == std::string::npos || base.find(':') != std::string::npos))
    client::print_note(fmt::format(
        "warning: The hub id of {} is not known, so PEFT cannot find the base by itself. Give --base-id OWNER/NAME.",
        base));
}

/// Only an earlier export is replaced, and not if it is the base.
void check_replaceable(const Path& folder, const Json& plan) {
  std::error_code absent;
  const auto holds = [&](const char* name, const std::string& text) {
    return std::filesystem::exists(folder / name, absent) && read_file(folder / name).find(text) != std::string::npos;
  };
  if (const std::string mark = client::text_at(plan, "base_mark"); !mark.empty() && holds("config.json", mark))
    refuse("{} holds the model that is being served. Give another --output.", folder.string());
  if (holds("README.md", "merged in by Giveway")) return;
  for (const Json& name : client::field(plan, "files")) {
    if (std::filesystem::exists(folder / name.get<std::string>(), absent))
      refuse("{} holds another model or project, whose {} would be replaced. Give another --output.", folder.string(),
             name.get<std::string>());
  }
}

void export_merged(const client::Server& server, const std::string& route, const std::string& format,
                   const Path& path) {
  const Json plan = server.get(route + "&file=plan.json");
  if (format != "merged-gguf") check_replaceable(path, plan);
  client::print_warnings(plan);
  client::print_note(fmt::format("Merging into {}, as {}: about {}", client::shown(plan, "source"),
                                 client::shown(plan, "quant"), client::byte_size(client::number_at(plan, "bytes"))));
  if (format == "merged-gguf") return server.download(route, path);
  create_folder(path);
  const ScratchFolder partial(path);  // An earlier export stays whole until all of this one has come.
  std::vector<Path> names;
  for (const Json& file : client::field(plan, "files")) {
    names.push_back(Path(file.get<std::string>()).filename());
    server.download(route + "&file=" + client::url_escape(file.get<std::string>()), partial / names.back().c_str());
  }
  for (const Path& name : names) std::filesystem::rename(partial / name.c_str(), path / name);
}

}  // namespace

void export_adapter(const client::Server& server, const ExportOptions& options) {
  const Path path = options.path;
  const std::string format = options.format.value_or(path.extension() == ".gguf" ? "gguf" : "peft");
  std::string route = adapter_path(options.name) + "/export?format=" + format;
  if (options.quant) route += "&quant=" + client::url_escape(*options.quant);
  if (options.base_id) route += "&base_id=" + client::url_escape(*options.base_id);
  if (format == "gguf") {
    server.download(route, path);
  } else if (format == "peft") {
    export_peft(server, route, options);
  } else {
    export_merged(server, route, format, path);
  }
  client::print_line("Wrote " + options.path);
  if (format == "ollama")
    client::print_line(fmt::format("Add it to Ollama with: ollama create NAME -f {}", (path / "Modelfile").string()));
}

}  // namespace giveway::cli
