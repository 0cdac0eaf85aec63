#include "adapters/exports.h"

#include "formats/gguf_file.h"

namespace giveway::adapters {

std::shared_ptr<const File> Exports::open(const std::string& name, ExportFormat format) {
  const Record record = registry_.get(name);
  const bool is_stored = !record.file.empty();
  if (is_stored && format == ExportFormat::kGguf) {
    // An early release's file has no sketch, without which a merge of the base would accept it.
    const Path path = store_.adapter_path(record.file);
    if (formats::GgufFile(path).string("giveway.base_sketch")) return std::make_shared<File>(File::open(path));
  }

  const DeviceLock::Held held = converting_.take_for_request();
  std::erase_if(converted_, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<const File>& known = converted_[{is_stored ? record.file : record.name, format}];
  if (std::shared_ptr<const File> file = known.lock()) return file;

  const Cache::Weights weights = registry_.load(record.name);
  const formats::AdapterFile adapter = registry_.stamped(weights->to_file(model_, weights->download()));
  const auto file = std::make_shared<const File>(File::temporary(store_.scratch(), "export-"));
  const auto sink = [&](std::string_view bytes) { file->append(bytes); };
  switch (format) {
    case ExportFormat::kGguf:
      formats::write_gguf_adapter(adapter, model_.config.interleaved_head(), sink);
      break;
    case ExportFormat::kPeftWeights:
      formats::write_peft_weights(adapter, sink);
      break;
    case ExportFormat::kPeftConfig:
      sink(formats::peft_config(adapter));
      break;
  }
  known = file;
  return file;
}

}  // namespace giveway::adapters
