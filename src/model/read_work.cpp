#include "model/read_work.h"

namespace giveway::model {

ReadWork read_work(const Model& model) {
  ReadWork work;
  for (int index = 0; index < model.config.layers; ++index) {
    const Layer& layer = model.layers[index];
    const device::Device& device = model.device(index);
    work.per_token[rate_key(kProject, device)] += 2 * layer.projection().size();
    work.per_token[rate_key(kFeed, device)] += 2 * layer.output().size();
    std::visit([&](const auto& mixer) { mixer.add_read_work(work, device); }, layer.mixer);
    std::visit([&](const auto& feed) { feed.add_read_work(work, model, index); }, layer.feed);
  }
  return work;
}

}  // namespace giveway::model
