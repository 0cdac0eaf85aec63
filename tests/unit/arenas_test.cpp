// Graphs and storages take any number of tensors.
#include <gtest/gtest.h>

#include "device/storage.h"
#include "model/stages.h"

namespace giveway::kernels {
namespace {

constexpr int kManyTensors = 20'000;

float& scalar(const Tensor* tensor) { return *static_cast<float*>(tensor->data); }

TEST(Arenas, AStorageTakesAnyNumberOfTensorsAndViews) {
  device::Storage storage;
  Tensor* whole = storage.add(GGML_TYPE_F32, kManyTensors);
  std::vector<Tensor*> views(kManyTensors);
  std::vector<Tensor*> tensors(kManyTensors);
  for (int i = 0; i < kManyTensors; ++i) views[i] = storage.add_view(whole, i, 1, 1);
  for (Tensor*& tensor : tensors) tensor = storage.add(GGML_TYPE_F32, 1);
  EXPECT_EQ(storage.bytes(), 2 * sizeof(float) * kManyTensors);
  storage.allocate("a test");

  for (int i = 0; i < kManyTensors; ++i) {
    scalar(views[i]) = static_cast<float>(i);
    scalar(tensors[i]) = static_cast<float>(-i);
  }
  for (int i = 0; i < kManyTensors; ++i) {
    ASSERT_EQ(rows_at(whole, 0, i).data[0], i);
    ASSERT_EQ(scalar(tensors[i]), -i);
    ASSERT_EQ(views[i]->buffer, whole->buffer);
    ASSERT_EQ(tensors[i]->buffer, whole->buffer);
  }
}

// Every node reads a stored view of a tensor of its own, so that most of the graph lies outside its arena.
TEST(Arenas, AGraphTakesAnyNumberOfNodesAfterAnyOtherGraph) {
  device::Storage storage;
  Tensor* sum = storage.add(GGML_TYPE_F32, 1);
  std::vector<Tensor*> ones(kManyTensors);
  for (Tensor*& one : ones) one = storage.add_view(storage.add(GGML_TYPE_F32, 1), 0, 1, 1);
  storage.allocate("a test");
  for (Tensor* one : ones) scalar(one) = 1;

  device::Lane lane(1);
  for (const int count : {0, 3, kManyTensors / 2, 1, kManyTensors, 700}) {
    scalar(sum) = 0;
    model::run_graph(lane, device::cpu(), [&](Graph& graph) {
      const Context context = graph.context();
      for (int i = 0; i < count; ++i) graph.run(ggml_add_inplace(context, sum, ones[i]));
    });
    EXPECT_EQ(scalar(sum), count);
  }
}

TEST(Arenas, AnArgumentMayFillTheContextOfItsCall) {
  device::Lane lane(1);
  float result = 0;
  model::run_graph(lane, device::cpu(), [&](Graph& graph) {
    ggml_context* converted_first = graph.context();
    Tensor* x = graph.input(std::array{0.0F});
    for (int i = 0; i < kManyTensors; ++i) x = graph.run(ggml_scale_bias(graph.context(), x, 1, 1));
    graph.output(ggml_scale(converted_first, x, 2), &result);
  });
  EXPECT_EQ(result, 2 * kManyTensors);
}

TEST(Arenas, AGraphReusesTheMemoryOfTheLast) {
  const auto last_tensor = [] {
    Graph graph(Site{});
    const Tensor* last = nullptr;
    for (int i = 0; i < kManyTensors; ++i) last = graph.run(ggml_arange(graph.context(), 0, 1, 1));
    return std::pair(reinterpret_cast<std::uintptr_t>(last), reinterpret_cast<std::uintptr_t>(graph.nodes()));
  };
  const auto first = last_tensor();
  EXPECT_EQ(last_tensor(), first);
}

}  // namespace
}  // namespace giveway::kernels
