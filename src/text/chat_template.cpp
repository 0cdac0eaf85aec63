#include "text/chat_template.h"

#include "base/fields.h"
#include "base/strings.h"
#include "formats/model_files.h"
#include "text/bridge_call.h"

namespace giveway::text {

struct ChatTemplate::Crate {
  rust::Box<bridge::Template> compiled;
};

// Jinja reads every kind of line end as LF.
ChatTemplate::ChatTemplate(std::string_view source)
    : source_(with_lf(source.substr(source.starts_with("\uFEFF") ? 3 : 0))),
      crate_(std::make_shared<Crate>(Crate{bridge_call(
          "The chat template cannot be read", [&] { return bridge::compile_template(bridge_bytes(source_)); })})) {}

std::string ChatTemplate::render(const Json& variables) const {
  return std::string(bridge_call("The chat template refused the conversation",
                                 [&] { return crate_->compiled->render(bridge_bytes(to_text(variables))); }));
}

std::optional<std::string> template_of(const formats::ModelFiles& files) {
  if (files.gguf()) return files.gguf()->string("tokenizer.chat_template");
  if (std::optional<std::string> own_file = files.text("chat_template.jinja")) return own_file;
  const Json config = files.json("tokenizer_config.json");
  const Fields settings(config, "tokenizer_config.json");
  const Json* several = settings.find("chat_template");
  if (!several || !several->is_array()) return settings.string("chat_template");
  for (const Json& entry : *several) {
    const Fields named(entry, settings.path("chat_template"));
    if (named.string("name") == "default") return named.string("template");
  }
  return std::nullopt;
}

}  // namespace giveway::text
