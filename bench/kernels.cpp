// The tuned products beside their stock twins, on one thread, in the shape of SmolLM2-135M's largest projection.
#include <benchmark/benchmark.h>

#include <numeric>

#include "device/device.h"
#include "kernels/attention.h"
#include "kernels/choice.h"
#include "kernels/product.h"
#include "model/stages.h"

namespace giveway::kernels {
namespace {

void time_graph(benchmark::State& state, double operations, const std::function<void(Graph&)>& build) {
  device::Lane lane(1);
  while (state.KeepRunning()) model::run_graph(lane, 512, build);
  state.counters["operations"] = {operations, benchmark::Counter::kIsIterationInvariantRate};
}

void time_product(benchmark::State& state, const KernelSet* set, bool backward) {
  constexpr int kInputs = 576;
  constexpr int kOutputs = 3072;
  device::Storage storage(2);
  const Matrix weights{storage.add(GGML_TYPE_Q8_0, kInputs, kOutputs), set};
  Tensor* x = storage.add(GGML_TYPE_F32, backward ? kOutputs : kInputs, state.range());
  storage.allocate("a benchmark");
  storage.zero();
  time_graph(state, 2.0 * kInputs * kOutputs * state.range(), [&](Graph& graph) {
    graph.run(backward ? product_backward(graph, weights, x) : product(graph, weights, x));
  });
}

void time_attention(benchmark::State& state, const KernelSet* set) {
  constexpr int kDepth = 4096;
  const auto rows = static_cast<int>(state.range());
  device::Storage storage(3);
  const KvLayer kv{storage.add(GGML_TYPE_F16, 64, kDepth, 3), storage.add(GGML_TYPE_F16, 64, kDepth, 3), set};
  Tensor* queries = storage.add(GGML_TYPE_F32, 576, rows);
  storage.allocate("a benchmark");
  storage.zero();
  std::vector<std::int32_t> pages(kDepth / kPageCells);
  std::iota(pages.begin(), pages.end(), 0);
  const std::array segments = {Segment{0, rows, kDepth - rows, pages}};
  time_graph(state, 4.0 * 576 * kDepth * rows, [&](Graph& graph) { graph.run(attend(graph, kv, queries, segments)); });
}

void add(const KernelSet* set) {
  const auto name = [&](const char* kernel) { return kernel + ("/" + std::string(name_of(set))); };
  for (auto* each : {benchmark::RegisterBenchmark(name("product").c_str(), time_product, set, false),
                     benchmark::RegisterBenchmark(name("product_backward").c_str(), time_product, set, true),
                     benchmark::RegisterBenchmark(name("attention").c_str(), time_attention, set)}) {
    each->ArgName("rows")->Arg(1)->Arg(4)->Arg(120)->Unit(benchmark::kMicrosecond);
  }
}

}  // namespace
}  // namespace giveway::kernels

int main(int argc, char** argv) {
  for (const auto* set : giveway::kernels::available_sets()) giveway::kernels::add(set);
  giveway::kernels::add(nullptr);
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}
