#pragma once

#include "base/token.h"
#include "model/batch.h"

namespace giveway::model {

/// The blocks of one layer for one batch, each forward beside its backward. A layer is
///
///     projected = project(x)          which also stores the keys and values
///     mixed     = mix(projected)      by attention, or by a delta net
///     fed       = feed(x, mixed)
///     y         = finish(fed)
///
/// Every tensor is f32 with a row for each token. The batch must last until the graph has run.
class Blocks {
 public:
  struct Fed {
    Tensor* middle;   ///< [width], the stream after mixing
    Tensor* gate_up;  ///< [2 * ffn_width], or the router's logits
  };

  /// What the experts' backward pass leaves for feed_backward().
  struct ExpertGradients {
    Tensor* d_normed;  ///< [width]
    Tensor* pulls;     ///< [experts]
  };

  struct FeedGradients {
    Tensor* d_middle;
    Tensor* d_mixed;
  };

  /// The backward blocks need `gradients`, and add to it. All rows must then run under one adapter of its shape.
  Blocks(Graph& graph, const Model& model, int layer, const Batch& batch, const Adapter* gradients = nullptr)
      : graph_(graph),
        model_(model),
        index_(layer),
        layer_(model.layers[layer]),
        batch_(batch),
        gradients_(gradients),
        set_(graph.on_cpu() ? model.lora_set : nullptr) {}

  /// x [width] -> rotated queries and any gates, or a delta net's inputs
  Tensor* project(Tensor* x, const kernels::KvLayer& kv) const;
  /// The gradients of queries, keys, values and any gates, or of a delta net's inputs -> this block's part of dx
  /// [width], or null if that is not wanted
  Tensor* project_backward(Tensor* x, Tensor* d_projected, bool want_dx) const;

  Tensor* mix(Tensor* projected, const kernels::KvLayer& kv) const;
  /// Takes d_mixed back through any gates, in place, and starts `d_projected` for attend_backward().
  void begin_attend_backward(Tensor* projected, Tensor* mixed, Tensor* d_mixed, Tensor* d_projected) const;

  Fed feed(Tensor* x, Tensor* mixed) const;
  /// -> y [width]
  Tensor* finish(const Fed& fed) const;
  /// The backward of feed and finish together, after that of any experts.
  FeedGradients feed_backward(Tensor* mixed, const Fed& fed, Tensor* dy, const ExpertGradients& experts) const;

  /// On the CPU: the part of finish() that some experts do. `y` starts as the middle.
  Tensor* add_experts(const Fed& fed, int first, int count, Tensor* y) const;
  void add_experts_backward(const Fed& fed, int first, int count, Tensor* dy, const ExpertGradients& sums) const;

 private:
  using Targets = std::initializer_list<Target>;

  Tensor* linear(const Weight& weight, Targets targets, const kernels::Input& input, Tensor* addend = nullptr) const;
  /// -> the gradient of the input's x
  Tensor* linear_backward(const Weight& weight, Targets targets, const kernels::Input& input, Tensor* dy,
                          bool want_dx = true) const;
  /// stream + linear(input), with a norm between them if there is a `gain`.
  Tensor* residual(const Weight& weight, Target target, const kernels::Input& input, Tensor* gain,
                   Tensor* stream) const;
  Tensor* residual_backward(const Weight& weight, Target target, const kernels::Input& input, Tensor* gain,
                            Tensor* dy) const;
  Tensor* projection(Tensor* x) const;
  kernels::Input gated(const Fed& fed) const {
    return {.x = fed.gate_up, .gated = true, .gelu = model_.config.family.gelu};
  }

  Graph& graph_;
  const Model& model_;
  int index_;
  const Layer& layer_;
  const Batch& batch_;
  const Adapter* gradients_;
  const kernels::KernelSet* set_;
};

/// -> [width]. The tokens must outlive the graph.
Tensor* embed(Graph& graph, const Model& model, std::span<const Token> tokens);

inline kernels::Input norm(const Model& model, Tensor* x, Tensor* gain) { return {x, gain, model.config.norm_epsilon}; }

/// The last layer's output [width] -> [vocabulary]
Tensor* logits(Graph& graph, const Model& model, Tensor* x);

}  // namespace giveway::model
