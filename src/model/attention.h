#pragma once

#include "kernels/rotation.h"
#include "model/layer_tensors.h"

namespace giveway::model {

/// The mixer that attends to pages of keys and values: all earlier ones, or those in a sliding window. layer.h says
/// what each member of a mixer does.
struct Attention {
  static constexpr std::array kAdaptable = {kQuery, kKey, kValue, kOutput};

  /// `d_projected` has the gradients of queries, keys, values and any gates, in that order.
  struct Gradients : MixerGradients {};

  Weight projection;  ///< Queries with any gates, keys and values.
  Weight output;
  Tensor* bias = nullptr;
  kernels::QueryHeads heads;
  float scale = 1;  ///< Of the scores.
  int window = kernels::kNoWindow;
  const kernels::KernelSet* set = nullptr;

  void load(const LayerLoader& from);

  MixerTensors add_activations(Workspace& workspace, const device::Device& device) const;
  Gradients add_gradients(Workspace& workspace, const device::Device& device) const;
  kernels::KvLayer add_kv(Workspace& workspace, const device::Device& device, ggml_type type) const;
  std::size_t kv_bytes(ggml_type type) const { return 2 * ggml_row_size(type, heads.kv_width()); }
  std::size_t state_floats() const { return 0; }

  /// x [width] -> rotated queries, then any gates. It stores the keys and values.
  Tensor* project(const Blocks& blocks, Tensor* x, const kernels::KvLayer& kv) const;
  Tensor* project_backward(const Blocks& blocks, Tensor* x, Tensor* d_projected, bool want_dx) const;

  /// -> [query_width]
  Tensor* mix(const Blocks& blocks, Tensor* projected, const kernels::KvLayer& kv) const;
  Stage mix_stage(const LayerWork& work, const ForwardKinds& kinds) const;
  /// Takes d_mixed back through any gates, in place, and clears `d_projected` for the sums over queries.
  void begin_backward(const Blocks& blocks, const MixerTensors& tensors, const Gradients& gradients) const;
  void add_backward_stages(Stages& stages, const LayerWork& work, const Gradients& gradients) const;

  void add_read_work(ReadWork& work, const device::Device& device) const;

 private:
  bool slides() const { return window != kernels::kNoWindow; }
  const kernels::Rotation& rotation(const Model& model) const;
  /// The width of the projection's result.
  int qkv_width() const { return heads.count * heads.query_stride() + 2 * heads.kv_width(); }
  Tensor* qkv(const Blocks& blocks, Tensor* x) const;
  /// The operations of one query against one key, over all heads.
  double work_per_key() const { return 4.0 * heads.query_width(); }
  /// The most rows of a piece, so that a device's scores take at most 256 MiB.
  int most_rows(const LayerWork& work) const;
};

}  // namespace giveway::model
