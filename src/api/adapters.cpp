#include "api/cleanup.h"
#include "api/routes.h"
#include "api/wire.h"
#include "base/error.h"
#include "base/scratch_folder.h"

namespace giveway::api {
namespace {

Json adapter_object(const adapters::Record& record) {
  return {{"id", record.name},
          {"object", "adapter"},
          {"created_at", record.created_at},
          {"source", adapters::kSourceNames[static_cast<std::size_t>(record.origin.source)]},
          {"short_name", or_null(record.origin.suffix)},
          {"rank", record.rank},
          {"alpha", record.alpha},
          {"targets", formats::peft_names(record.targets)},
          {"instruction", or_null(record.instruction)},
          {"bytes", record.bytes}};
}

Json stable_name_object(const adapters::StableName& stable) {
  return {{"id", stable.name},
          {"object", "stable_name"},
          {"created_at", stable.created_at},
          {"history", stable.history},
          {"target", or_null(stable.target())}};
}

Json list_adapters(const adapters::Registry& registry) {
  Json data = Json::array();
  for (const adapters::Record& record : registry.list()) data.push_back(adapter_object(record));
  Json stable_names = Json::array();
  for (const adapters::StableName& stable : registry.stable_names().list())
    stable_names.push_back(stable_name_object(stable));
  return {{"object", "list"}, {"data", data}, {"has_more", false}, {"stable_names", stable_names}};
}

Json upload_adapter(catalog::Base& base, const http::Request& request) {
  const std::string name(required_field(request, "name").bytes);
  base.adapters().check_name(name, "name");
  const std::string_view bytes = required_field(request, "file").bytes;
  const bool gguf = bytes.starts_with("GGUF");
  if (!gguf && !request.form.contains("config"))
    refuse("The file is not GGUF. For PEFT's safetensors, also send adapter_config.json as 'config'.");
  const ScratchFolder folder(base.store().scratch());
  const Path path = folder / (gguf ? "adapter.gguf" : "adapter_model.safetensors");
  File::create(path, Access::kPrivate).append(bytes);
  formats::AdapterFile file = gguf ? formats::read_gguf_adapter(path, base.config().interleaved_head())
                                   : formats::read_peft_adapter(required_field(request, "config").bytes, path);
  return adapter_object(base.adapters().add(name, {adapters::Source::kUpload}, std::move(file)));
}

}  // namespace

void add_adapters(http::Router& router, const Context& context) {
  using Request = const http::Request&;
  catalog::Base& base = context.base;
  adapters::Registry& registry = base.adapters();
  router.add("GET", "/v1/adapters", json_route([&registry](Request) { return list_adapters(registry); }));
  router.add("POST", "/v1/adapters", json_route([&base](Request request) { return upload_adapter(base, request); }));
  router.add("GET", "/v1/adapters/*", json_route([&registry](Request request) {
               if (const auto stable = registry.stable_names().find(request.wildcard))
                 return stable_name_object(*stable);
               return adapter_object(registry.get(request.wildcard));
             }));
  router.add("POST", "/v1/adapters/*/promote", json_route([&registry](Request request) {
               const Json json = body_of(request);
               return stable_name_object(registry.promote(request.wildcard, Fields(json).required_string("to")));
             }));
  router.add("POST", "/v1/adapters/*/rollback", json_route([&registry](Request request) {
               return stable_name_object(registry.roll_back(request.wildcard));
             }));
  router.add("DELETE", "/v1/adapters/*",
             json_route([&context](Request request) { return delete_adapter(context, request, "adapter"); }));
  router.add("DELETE", "/v1/models/*",
             json_route([&context](Request request) { return delete_adapter(context, request, "model"); }));
}

}  // namespace giveway::api
