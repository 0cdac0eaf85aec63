#include "jobs/resume_file.h"

#include "base/error.h"
#include "formats/safetensors.h"

namespace giveway::jobs {
namespace {

constexpr std::size_t kPieceBytes = 1 << 20;

}  // namespace

void write_resume_file(const Path& path, const ResumePoint& point, const std::function<void()>& pause) {
  const train::OptimizerState& state = point.optimizer;
  const std::array<formats::FloatTensor, 3> tensors = {
      {{"weights", 1, state.weights}, {"mean", 1, state.mean}, {"variance", 1, state.variance}}};
  const formats::Metadata metadata = {{"giveway.format", std::to_string(kResumeFormat)},
                                      {"steps", std::to_string(state.steps)},
                                      {"epoch_loss_sum", fmt::to_string(point.epoch_loss.sum)},
                                      {"epoch_loss_count", fmt::to_string(point.epoch_loss.count)},
                                      {"epoch_seconds", fmt::to_string(point.epoch_seconds)}};
  AtomicFile file(path);
  formats::write_safetensors(tensors, metadata, [&](std::string_view bytes) {
    for (std::size_t at = 0; at < bytes.size(); at += kPieceBytes) {
      file.append(bytes.substr(at, kPieceBytes));
      pause();
    }
  });
  file.commit();
}

ResumePoint read_resume_file(const Path& path) {
  formats::TensorIndex tensors;
  const formats::Metadata metadata = formats::index_safetensors(path, tensors);
  try {
    const auto number = [&](const char* key) { return std::stod(metadata.at(key)); };
    if (number("giveway.format") > kResumeFormat) refuse("The job's checkpoint is from a newer Giveway.");
    return {{static_cast<int>(number("steps")), tensors.at("weights").read_floats(), tensors.at("mean").read_floats(),
             tensors.at("variance").read_floats()},
            {number("epoch_loss_sum"), number("epoch_loss_count")},
            number("epoch_seconds")};
  } catch (const std::logic_error&) {
    fail("The job's checkpoint is damaged.");
  }
}

}  // namespace giveway::jobs
