#include "model/stages.h"

namespace giveway::model {

void Stages::add(Stage stage) {
  if (stage.units == 0) return;
  work_ += stage.work(0, stage.units);
  stages_.push_back(std::move(stage));
}

void Stages::advance(device::Lane& lane, int count) {
  const Stage& stage = current();
  run_graph(lane, max_nodes_, [&](kernels::Graph& graph) { stage.build(graph, cursor_, count); });
  work_done_ += stage.work(cursor_, count);
  cursor_ += count;
  if (cursor_ == stage.units) {
    ++index_;
    cursor_ = 0;
  }
}

void run_graph(device::Lane& lane, std::size_t max_nodes, const std::function<void(kernels::Graph&)>& build) {
  kernels::Graph graph(max_nodes);
  build(graph);
  if (ggml_graph_n_nodes(graph.nodes()) == 0) return;
  lane.scratch().allocate(graph.nodes());
  graph.upload();
  lane.compute(graph.nodes());
  graph.download();
}

}  // namespace giveway::model
