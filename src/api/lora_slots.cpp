#include "api/lora_slots.h"

#include "base/error.h"
#include "base/fields.h"

namespace giveway::api {

int LoraSlots::add(const std::string& path, std::shared_ptr<const model::Adapter> adapter, float scale) {
  const std::scoped_lock lock(mutex_);
  if (slots_.size() == kMostSlots) refuse("{} adapters are loaded this way already. Unload one.", kMostSlots);
  slots_[next_id_] = {path, {std::move(adapter), scale}};
  return next_id_++;
}

bool LoraSlots::remove(int id) {
  const std::scoped_lock lock(mutex_);
  const auto slot = slots_.extract(id);
  if (!slot) refuse("There is no adapter with the id {}. /lora-adapters lists them.", id);
  return slot.mapped().use.adapter.use_count() > 1;
}

Json LoraSlots::list() const {
  const std::scoped_lock lock(mutex_);
  Json objects = Json::array();
  for (const auto& [id, slot] : slots_) objects.push_back({{"id", id}, {"path", slot.path}, {"scale", slot.use.scale}});
  return objects;
}

LoraSlots::Slots LoraSlots::scaled(const Json& scales) const {
  if (!scales.is_array()) refuse("Adapters' scales must be an array of objects with 'id' and 'scale'.");
  Slots slots = slots_;
  for (auto& entry : slots) entry.second.use.scale = 0;
  for (std::size_t i = 0; i < scales.size(); ++i) {
    const Fields entry(scales[i], fmt::format("lora[{}]", i));
    const auto slot = slots.find(entry.integer("id", 0).value_or(-1));
    if (slot == slots.end()) entry.reject("id", "must be an id that /lora-adapters lists");
    slot->second.use.scale = static_cast<float>(entry.number("scale", -100, 100).value_or(0));
  }
  return slots;
}

void LoraSlots::set_scales(const Json& scales) {
  const std::scoped_lock lock(mutex_);
  slots_ = scaled(scales);
}

model::AdapterSet LoraSlots::in_use(const Json* scales) const {
  const std::scoped_lock lock(mutex_);
  model::AdapterSet set;
  for (const auto& entry : scales ? scaled(*scales) : slots_) {
    if (entry.second.use.scale != 0) set.push_back(entry.second.use);
  }
  return set;
}

}  // namespace giveway::api
