#pragma once

#include "base/token.h"
#include "model/batch.h"

namespace giveway::model {

/// The blocks of one layer for one batch, each forward beside its backward. A layer is
///
///     queries = project(x)            which also stores the keys and values
///     mixed   = attend(queries)
///     fed     = feed(x, mixed)
///     y       = finish(fed)
///
/// Every tensor is f32 with a row for each token. The batch must last until the graph has run.
class Blocks {
 public:
  struct Fed {
    Tensor* middle;   ///< [width], the stream after attention
    Tensor* gate_up;  ///< [2 * ffn_width]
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
        gradients_(gradients) {}

  /// x [width] -> rotated queries [query_width]
  Tensor* project(Tensor* x, const kernels::KvLayer& kv) const;
  /// d_qkv [qkv_width], after rotation -> this block's part of dx [width], or null if that is not wanted
  Tensor* project_backward(Tensor* x, Tensor* d_qkv, bool want_dx) const;

  /// [query_width] -> [query_width]. Its backward is kernels::attend_backward.
  Tensor* attend(Tensor* queries, const kernels::KvLayer& kv) const;

  Fed feed(Tensor* x, Tensor* mixed) const;
  /// -> y [width]
  Tensor* finish(const Fed& fed) const;
  /// The backward of feed and finish together.
  FeedGradients feed_backward(Tensor* mixed, const Fed& fed, Tensor* dy) const;

 private:
  using Targets = std::initializer_list<Target>;

  Tensor* linear(const Weight& weight, Targets targets, const kernels::Input& input, Tensor* addend = nullptr) const;
  Tensor* linear_backward(const Weight& weight, Targets targets, const kernels::Input& input, Tensor* dy,
                          bool want_dx = true) const;

  Graph& graph_;
  const Model& model_;
  int index_;
  const Layer& layer_;
  const Batch& batch_;
  const Adapter* gradients_;
};

/// -> [width]. The tokens must outlive the graph.
Tensor* embed(Graph& graph, const Model& model, std::span<const Token> tokens);

inline kernels::Input norm(const Model& model, Tensor* x, Tensor* gain) { return {x, gain, model.config.norm_epsilon}; }
Tensor* norm_backward(Graph& graph, const Model& model, Tensor* x, Tensor* gain, Tensor* dy);

/// The last layer's output [width] -> [vocabulary]
Tensor* logits(Graph& graph, const Model& model, Tensor* x);

}  // namespace giveway::model
