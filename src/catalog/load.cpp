#include "catalog/load.h"

#include "formats/model_files.h"

namespace giveway::catalog {

LoadedModel load(const Path& path, const model::LoadOptions& options, const std::optional<std::string>& chat_template) {
  const formats::ModelFiles files(path);
  const model::Config config = model::read_config(files);
  text::Tokenizer tokenizer(files);
  tokenizer.fit_to(config.vocabulary);
  chat::Prompter prompter(std::move(tokenizer), chat_template ? chat_template : text::template_of(files));
  model::Model model = model::load_model(files, options);
  formats::WeightSketch sketch(files);
  return {std::move(prompter), std::move(sketch), std::move(model)};
}

}  // namespace giveway::catalog
