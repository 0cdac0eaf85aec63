#include "kernels/experts_stock.h"

#include <ggml-backend.h>

namespace giveway::kernels::stock {
namespace {

/// A route adds w * down(h). With u = down^T dy:  dh = w u,  and w dw = h . dh
void add_expert_backward(Graph& graph, const Experts& experts, std::span<const Routes::Route> routes, Tensor* x,
                         Tensor* dy, Tensor* dx, Tensor* d_log_weights) {
  const Context context = graph.context();
  const int count = experts.routing.experts;
  std::vector<std::int32_t> tokens;
  std::vector<std::int32_t> places;
  std::vector<float> weights;
  for (const Routes::Route& route : routes) {
    tokens.push_back(route.token);
    places.push_back(route.token * count + route.expert);
    weights.push_back(route.weight);
  }
  const auto own = [&](Matrix all) {
    const std::int64_t rows = all.tensor->ne[1] / count;
    return Matrix{graph.rows(all.tensor, routes.front().expert * rows, rows)};
  };
  const std::array gate_up = {own(experts.gate), own(experts.up)};
  const int width = experts.inner_width();

  Tensor* ids = graph.input(tokens);
  const Input h{.x = product(graph, gate_up, {ggml_get_rows(context, x, ids)}), .gated = true};
  Tensor* dh = ggml_mul(context, product_backward(graph, own(experts.down), ggml_get_rows(context, dy, ids)),
                        graph.input(weights, static_cast<int>(weights.size())));
  graph.run(ggml_set_rows(context, ggml_reshape_2d(context, d_log_weights, 1, ggml_nelements(d_log_weights)),
                          ggml_sum_rows(context, ggml_mul(context, h.tensor(graph, nullptr), dh)),
                          graph.input(places)));
  Tensor* d_inner = h.backward(graph, dh);
  Tensor* sum = product_backward(graph, gate_up[0], graph.columns(d_inner, 0, width), ggml_get_rows(context, dx, ids));
  graph.run(
      ggml_set_rows(context, dx, product_backward(graph, gate_up[1], graph.columns(d_inner, width, width), sum), ids));
}

}  // namespace

Tensor* mix_experts(Graph& graph, const Experts& experts, Tensor* logits, Tensor* x) {
  const Context context = graph.context();
  const Routing& routing = experts.routing;
  const std::int64_t tokens = x->ne[1];
  Tensor* shares = ggml_soft_max(context, logits);
  Tensor* ids = ggml_argsort_top_k(context, shares, routing.used);
  Tensor* weights = ggml_get_rows(context, ggml_reshape_3d(context, shares, 1, routing.experts, tokens), ids);
  if (routing.normalized) {
    Tensor* used = ggml_reshape_2d(context, weights, routing.used, tokens);
    weights = ggml_reshape(context, ggml_div(context, used, ggml_sum_rows(context, used)), weights);
  }

  const auto apply = [&](Matrix all, Tensor* input) {
    Tensor* stack =
        ggml_reshape_3d(context, all.tensor, all.tensor->ne[0], all.tensor->ne[1] / routing.experts, routing.experts);
    return ggml_mul_mat_id(context, stack, input, ids);
  };
  x = ggml_reshape_3d(context, x, x->ne[0], 1, tokens);
  Tensor* h = ggml_swiglu_split(context, apply(experts.gate, x), apply(experts.up, x));
  Tensor* parts = ggml_mul(context, apply(experts.down, h), weights);  // [width, used, tokens]
  return ggml_reshape_2d(context, ggml_sum_rows(context, graph.transposed(parts)), x->ne[0], tokens);
}

void add_experts_backward(Graph& graph, const Experts& experts, Tensor* logits, int first, int count, Tensor* x,
                          Tensor* dy, Tensor* dx, Tensor* d_log_weights) {
  std::vector<float> values(ggml_nelements(logits));
  ggml_backend_tensor_get(whole_of(logits), values.data(), logits->view_offs, ggml_nbytes(logits));
  const auto tokens = static_cast<int>(logits->ne[1]);
  std::vector<Routes::Route> routes(static_cast<std::size_t>(tokens) * experts.routing.used);
  routes.resize(Routes::find(experts.routing, {values.data(), logits->ne[0]}, tokens, first, count, routes.data()));
  for (auto begin = routes.begin(), end = begin; begin != routes.end(); begin = end) {
    end = std::ranges::upper_bound(routes, begin->expert, {}, &Routes::Route::expert);
    add_expert_backward(graph, experts, {begin, end}, x, dy, dx, d_log_weights);
  }
}

}  // namespace giveway::kernels::stock
