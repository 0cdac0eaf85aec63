#include "api/routes.h"
#include "api/wire.h"
#include "base/error.h"
#include "base/scratch_folder.h"

namespace giveway::api {
namespace {

void refuse_if_promised(const Context& context, const std::string& name) {
  for (const Json& job : context.queue.unfinished()) {
    if (job.at("suffix") == name)
      refuse("The job {} will give its adapter the name '{}'.", job.at("id").get<std::string>(), name);
  }
}

Json upload(const Context& context, const http::Request& request) {
  const jobs::Workshop& workshop = context.workshop;
  const std::string name(required_part(request, "name").bytes);
  workshop.adapters.check_name(name, "name");
  refuse_if_promised(context, name);
  const std::string_view bytes = required_part(request, "file").bytes;
  const bool gguf = bytes.starts_with("GGUF");
  if (!gguf && !request.form.contains("config"))
    refuse("The file is not GGUF. For PEFT's safetensors, also send adapter_config.json as 'config'.");
  const ScratchFolder folder(workshop.store.scratch());
  const Path path = folder / (gguf ? "adapter.gguf" : "adapter_model.safetensors");
  File::create(path).append(bytes);
  const formats::AdapterFile file = gguf ? formats::read_gguf_adapter(path, workshop.model.config.interleaved_head())
                                         : formats::read_peft_adapter(required_part(request, "config").bytes, path);
  return without_internals(workshop.adapters.add(name, {"upload", {}}, file));
}

Json remove(const Context& context, const std::string& name, const char* object) {
  const bool stable = context.workshop.adapters.stable_names().find(name).has_value();
  if (stable && context.rule && context.rule->status().at("name") == name)
    refuse("The server runs with --learn {}.", name);
  const std::string id = stable ? name : context.workshop.adapters.describe(name).at("id").get<std::string>();
  for (const Json& job : context.queue.unfinished()) {
    if (job.value("promote_to", Json()) == id)
      refuse("The job {} may promote to this name. Let it end, or cancel it.", job.at("id").get<std::string>());
    if (job.at("model") == id)
      refuse("The job {} goes on from this adapter. Let it end, or cancel it.", job.at("id").get<std::string>());
  }
  context.workshop.adapters.remove(id);
  return deleted(id, object);
}

http::Response exported(const jobs::Workshop& workshop, const http::Request& request) {
  const std::string format = request.parameter("format").value_or("gguf");
  if (format != "gguf" && format != "peft") throw Error(Fault::kInvalid, "'format' must be gguf or peft.", "format");
  const std::string name =
      format == "gguf" ? "adapter.gguf" : request.parameter("file").value_or("adapter_model.safetensors");
  if (format == "peft" && name != "adapter_model.safetensors" && name != "adapter_config.json") {
    throw Error(Fault::kInvalid, "'file' must be adapter_model.safetensors or adapter_config.json.", "file");
  }
  const auto adapter = workshop.adapters.load(request.wildcard);
  const formats::AdapterFile file = adapter->to_file(workshop.model, adapter->download());
  if (name == "adapter_config.json") return {.body = formats::peft_config(file)};
  http::Response response{.type = "application/octet-stream",
                          .headers = {{"Content-Disposition", "attachment; filename=" + name}}};
  const auto sink = [&](std::string_view bytes) { response.body += bytes; };
  format == "gguf" ? formats::write_gguf_adapter(file, workshop.model.config.interleaved_head(), sink)
                   : formats::write_peft_weights(file, sink);
  return response;
}

}  // namespace

void add_adapters(http::Router& router, const Context& context) {
  const jobs::Workshop& workshop = context.workshop;
  router.add("GET", "/v1/adapters", json_route([&workshop](const http::Request&) -> Json {
               Json data = Json::array();
               for (Json& adapter : workshop.adapters.list()) data.push_back(without_internals(std::move(adapter)));
               return {{"object", "list"},
                       {"data", data},
                       {"has_more", false},
                       {"stable_names", workshop.adapters.stable_names().list()}};
             }));
  router.add("POST", "/v1/adapters",
             json_route([&context](const http::Request& request) { return upload(context, request); }));
  router.add("GET", "/v1/adapters/*", json_route([&workshop](const http::Request& request) {
               if (std::optional<Json> stable = workshop.adapters.stable_names().find(request.wildcard))
                 return std::move(*stable);
               return without_internals(workshop.adapters.describe(request.wildcard));
             }));
  router.add("POST", "/v1/adapters/*/promote", json_route([&context](const http::Request& request) {
               const Json json = body_of(request);
               const std::string stable = Fields(json).required_string("to");
               refuse_if_promised(context, stable);
               return context.workshop.adapters.promote(request.wildcard, stable);
             }));
  router.add("POST", "/v1/adapters/*/rollback", json_route([&workshop](const http::Request& request) {
               return workshop.adapters.roll_back(request.wildcard);
             }));
  router.add("DELETE", "/v1/adapters/*", json_route([&context](const http::Request& request) {
               return remove(context, request.wildcard, "adapter");
             }));
  router.add("DELETE", "/v1/models/*", json_route([&context](const http::Request& request) {
               return remove(context, request.wildcard, "model");
             }));
  router.add("GET", "/v1/adapters/*/export", [&workshop](const std::shared_ptr<http::Exchange>& exchange) {
    exchange->send(exported(workshop, exchange->request()));
  });
}

}  // namespace giveway::api
