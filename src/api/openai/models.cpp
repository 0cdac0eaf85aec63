#include "api/routes.h"
#include "api/wire.h"
#include "base/error.h"

namespace giveway::api {
namespace {

Json model_object(const Context& context, const Names::Listed& model) {
  return {{"id", model.name},
          {"object", "model"},
          {"created", model.created_at},
          {"owned_by", "giveway"},
          {"parent", or_null(model.parent)},
          {"max_model_len", context.base.limits().context}};
}

}  // namespace

void add_models(http::Router& router, const Context& context) {
  router.add("GET", "/v1/models", json_route([&context](const http::Request&) -> Json {
               Json data = Json::array();
               for (const Names::Listed& model : context.names.list()) data.push_back(model_object(context, model));
               return {{"object", "list"}, {"data", data}, {"has_more", false}};
             }));
  router.add("GET", "/v1/models/*", json_route([&context](const http::Request& request) -> Json {
               const std::string name = context.names.resolve(request.wildcard).name();
               for (const Names::Listed& model : context.names.list()) {
                 if (model.name == name) return model_object(context, model);
               }
               throw Error(Fault::kNotFound, fmt::format("The adapter '{}' has just been deleted.", name));
             }));
}

}  // namespace giveway::api
