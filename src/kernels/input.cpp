#include "kernels/input.h"

namespace giveway::kernels {

float* Input::row(const KernelSet& set, int token, float* room) const {
  float* given = rows_at(x, token).data;
  if (gain) set.norm(given, rows_at(gain).data, epsilon, width(), room);
  if (gated) set.swiglu(given, width(), room);
  return gain || gated ? room : given;
}

Tensor* Input::tensor(Graph& graph, const KernelSet* set) const {
  if (!gain && !gated) return x;
  ggml_context* context = graph.context();
  if (!set) return gated ? ggml_swiglu(context, x) : ggml_mul(context, ggml_rms_norm(context, x, epsilon), gain);
  return graph.custom(GGML_TYPE_F32, width(), x->ne[1], {x}, [input = *this, set](Tensor* out, Worker worker) {
    worker.share(out->ne[1], [&](int first, int count) {
      for (int token = first; token < first + count; ++token) input.row(*set, token, rows_at(out, token).data);
    });
  });
}

}  // namespace giveway::kernels
