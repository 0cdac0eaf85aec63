#include "api/routes.h"
#include "api/wire.h"

namespace giveway::api {

void add_models(http::Router& router, const Context& context) {
  const auto all = [&context] {
    std::vector<Json> models = context.names.list();
    for (Json& model : models) model["max_model_len"] = context.workshop.engine.options().context;
    return models;
  };
  router.add("GET", "/v1/models", json_route([all](const http::Request&) -> Json {
               return {{"object", "list"}, {"data", all()}, {"has_more", false}};
             }));
  router.add("GET", "/v1/models/*", json_route([all, &context](const http::Request& request) -> Json {
               const std::string name = context.names.adapter_for(request.wildcard).value_or(context.names.base());
               for (const Json& model : all()) {
                 if (model.at("id") == name) return model;
               }
               return context.workshop.adapters.describe(name);  // It was deleted meanwhile, which this says.
             }));
}

}  // namespace giveway::api
