#include "model/stages.h"

namespace giveway::model {

void Stages::add(Stage stage) {
  if (stage.units == 0) return;
  // Starting a graph on another device costs as much as some rows.
  constexpr int kDeviceGrain = 16;
  if (!device_->is_cpu()) stage.grain = std::max(stage.grain, std::min(kDeviceGrain, stage.most));
  stage.device = device_;
  work_ += stage.work(0, stage.units);
  stages_.push_back(std::move(stage));
}

void Stages::advance(device::Lane& lane, int count) {
  const Stage& stage = current();
  for (int done = 0, piece = 0; done < count; done += piece) {
    piece = std::min(count - done, stage.most);
    run_graph(lane, *stage.device, [&](kernels::Graph& graph) { stage.build(graph, cursor_ + done, piece); });
  }
  work_done_ += stage.work(cursor_, count);
  cursor_ += count;
  if (cursor_ == stage.units) {
    ++index_;
    cursor_ = 0;
  }
}

void run_graph(device::Lane& lane, const device::Device& device, const std::function<void(kernels::Graph&)>& build) {
  kernels::Graph graph(site_of(device));
  build(graph);
  if (ggml_graph_n_nodes(graph.nodes()) == 0) return;
  lane.scratch(device).allocate(graph.nodes());
  graph.upload();
  lane.compute(device, graph.nodes());
  lane.drain(device);
  graph.download();
}

}  // namespace giveway::model
