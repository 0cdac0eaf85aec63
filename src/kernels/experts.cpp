#include "kernels/experts.h"

#include <array>
#include <cmath>

#include "kernels/tiling.h"

// The tensors here have a row for each route, in the routes' order.
namespace giveway::kernels {
namespace {

using Group = Routes::Group;

/// One projection of every expert.
struct Stack {
  const Tensor* tensor;
  const TileKernels* kernels;
  int inputs;
  int outputs;

  Stack(Matrix matrix, int experts)
      : tensor(matrix.tensor),
        kernels(matrix.set ? &matrix.set->tiles[tile_type(tensor->type)] : nullptr),
        inputs(static_cast<int>(tensor->ne[0])),
        outputs(static_cast<int>(tensor->ne[1] / experts)) {}

  const void* at(int expert, int row = 0) const {
    return static_cast<const char*>(tensor->data) + (std::int64_t{expert} * outputs + row) * tensor->nb[1];
  }

  /// A row of a matrix that is not tiled.
  const float* floats(int expert, int row) const {
    if (tensor->type == GGML_TYPE_F32) return static_cast<const float*>(at(expert, row));
    thread_local std::vector<float> buffer;
    buffer.resize(inputs);
    ggml_get_type_traits(tensor->type)->to_float(at(expert, row), buffer.data(), inputs);
    return buffer.data();
  }
};

float plain_dot(const float* a, const float* b, int count) {
  std::array<float, 8> sums{};  // Independent, so that the compiler keeps them in vectors.
  int i = 0;
  for (; i + 8 <= count; i += 8) {
    for (int lane = 0; lane < 8; ++lane) sums[lane] += a[i + lane] * b[i + lane];
  }
  for (; i < count; ++i) sums[0] += a[i] * b[i];
  return ((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7]));
}

void add_scaled(const float* x, float scale, int count, float* sum) {
  for (int i = 0; i < count; ++i) sum[i] += scale * x[i];
}

float logistic(float x) { return 1 / (1 + std::exp(-x)); }

/// A node that calls `each(route, row)` for its rows of `width` values.
template <typename Each>
Tensor* for_routes(Graph& graph, const Routes& routes, ggml_type type, std::int64_t width, std::vector<Tensor*> sources,
                   Each each) {
  sources.push_back(routes.tensor());
  return graph.custom(type, width, routes.most(), sources, [=](Tensor* out, Worker worker) {
    worker.share(std::ssize(routes.all()), [&](int first, int count) {
      for (int route = first; route < first + count; ++route)
        each(route, static_cast<char*>(out->data) + route * out->nb[1]);
    });
  });
}

/// Each route's row of a matrix that has one for each token.
Tensor* gather(Graph& graph, const Routes& routes, Tensor* x) {
  return for_routes(graph, routes, GGML_TYPE_F32, x->ne[0], {x}, [=](int route, void* row) {
    std::copy_n(rows_at(x, routes.all()[route].token).data, x->ne[0], static_cast<float*>(row));
  });
}

/// The other way: adds each route's row to its token's.
Tensor* scatter(Graph& graph, const Routes& routes, Tensor* rows, bool weighted, Tensor* sum) {
  return graph.custom_in_place(sum, {rows, routes.tensor()}, [=](Tensor* out, Worker worker) {
    worker.share(rows->ne[0], [&](int first, int count) {
      for (int index = 0; const Routes::Route& route : routes.all()) {
        add_scaled(rows_at(rows, index++, first).data, weighted ? route.weight : 1, count,
                   rows_at(out, route.token, first).data);
      }
    });
  });
}

/// Each route's input, in the form that the stack takes. `x` has a row for each route, or `by_token` for each token.
Tensor* routed_input(Graph& graph, const Routes& routes, const Stack& stack, Tensor* x, bool by_token) {
  if (!stack.kernels) return by_token ? gather(graph, routes, x) : x;
  const int blocks = stack.inputs / kBlock;
  const auto bytes = static_cast<std::int64_t>(blocks * stack.kernels->activation_block_bytes);
  return for_routes(graph, routes, GGML_TYPE_I8, bytes, {x}, [=](int route, void* row) {
    stack.kernels->quantize(rows_at(x, by_token ? routes.all()[route].token : route).data, blocks, row);
  });
}

/// `x` is from routed_input().
Tensor* routed_product(Graph& graph, const Routes& routes, const Stack& stack, Tensor* x) {
  const int blocks = stack.inputs / kBlock;
  return graph.custom(GGML_TYPE_F32, stack.outputs, routes.most(), {x, routes.tensor()}, [=](Tensor* y, Worker worker) {
    const auto groups = static_cast<int>(routes.groups().size());
    const int units = stack.kernels ? stack.outputs / kTileRows : stack.outputs;
    const int parts = std::min(units, divide_up(4 * worker.count(), std::max(groups, 1)));
    worker.take(groups * parts, [&](int task) {
      const Group& group = routes.groups()[task / parts];
      const int first = units * (task % parts) / parts;
      const int end = units * (task % parts + 1) / parts;
      if (stack.kernels) {
        return stack.kernels->product({stack.at(group.expert, first * kTileRows),
                                       end - first,
                                       blocks,
                                       static_cast<const char*>(x->data) + group.first * x->nb[1],
                                       group.count,
                                       {},
                                       rows_at(y, group.first, first * kTileRows)});
      }
      for (int row = first; row < end; ++row) {
        const float* weights = stack.floats(group.expert, row);
        for (int route = group.first; route < group.first + group.count; ++route) {
          *rows_at(y, route, row).data = plain_dot(weights, rows_at(x, route).data, stack.inputs);
        }
      }
    });
  });
}

Tensor* routed_product_backward(Graph& graph, const Routes& routes, const Stack& stack, Tensor* dy,
                                Tensor* sum = nullptr) {
  if (!sum)
    sum = for_routes(graph, routes, GGML_TYPE_F32, stack.inputs, {},
                     [=](int, void* row) { std::fill_n(static_cast<float*>(row), stack.inputs, 0.0F); });
  return graph.custom_in_place(sum, {dy, routes.tensor()}, [=](Tensor* dx, Worker worker) {
    const int parts = stack.kernels ? stack.inputs / kBlock : 1;
    worker.take(static_cast<int>(routes.groups().size()) * parts, [&](int task) {
      const Group& group = routes.groups()[task / parts];
      if (stack.kernels) {
        return stack.kernels->backward(stack.at(group.expert), stack.outputs / kTileRows, parts, task % parts,
                                       rows_at(dy, group.first), group.count,
                                       rows_at(dx, group.first, task % parts * kBlock));
      }
      for (int row = 0; row < stack.outputs; ++row) {
        const float* weights = stack.floats(group.expert, row);
        for (int route = group.first; route < group.first + group.count; ++route) {
          add_scaled(weights, *rows_at(dy, route, row).data, stack.inputs, rows_at(dx, route).data);
        }
      }
    });
  });
}

std::pair<Tensor*, Tensor*> gate_and_up(Graph& graph, const Experts& experts, const Routes& routes, Tensor* x) {
  const Stack gate(experts.gate, experts.routing.experts);
  const Stack up(experts.up, experts.routing.experts);
  Tensor* for_gate = routed_input(graph, routes, gate, x, true);
  Tensor* for_up = up.kernels == gate.kernels ? for_gate : routed_input(graph, routes, up, x, true);
  return {routed_product(graph, routes, gate, for_gate), routed_product(graph, routes, up, for_up)};
}

}  // namespace

Tensor* add_experts(Graph& graph, const Experts& experts, const Routes& routes, Tensor* x, Tensor* y) {
  const std::pair<Tensor*, Tensor*> inner = gate_and_up(graph, experts, routes, x);
  const int width = experts.inner_width();
  Tensor* h = for_routes(graph, routes, GGML_TYPE_F32, width, {inner.first, inner.second},
                         [=, gates = inner.first, ups = inner.second, set = experts.down.set](int route, void* row) {
                           const float* gate = rows_at(gates, route).data;
                           const float* up = rows_at(ups, route).data;
                           if (set) return set->glu(gate, up, false, width, static_cast<float*>(row));
                           for (int i = 0; i < width; ++i)
                             static_cast<float*>(row)[i] = gate[i] * logistic(gate[i]) * up[i];
                         });
  const Stack down(experts.down, experts.routing.experts);
  Tensor* rows = routed_product(graph, routes, down, routed_input(graph, routes, down, h, false));
  return scatter(graph, routes, rows, true, y);
}

// A route adds w * down(h). With u = down^T dy:  dh = w u,  and dw = h . u
void add_experts_backward(Graph& graph, const Experts& experts, const Routes& routes, Tensor* x, Tensor* dy, Tensor* dx,
                          Tensor* d_log_weights) {
  const std::pair<Tensor*, Tensor*> inner = gate_and_up(graph, experts, routes, x);
  const int width = experts.inner_width();
  const int count = experts.routing.experts;
  Tensor* us = routed_product_backward(graph, routes, {experts.down, count}, gather(graph, routes, dy));
  Tensor* d_inner = for_routes(graph, routes, GGML_TYPE_F32, 2 * width, {inner.first, inner.second, us},
                               [=, gates = inner.first, ups = inner.second](int index, void* row) {
                                 const Routes::Route& route = routes.all()[index];
                                 float d_log_weight = 0;
                                 for (int i = 0; i < width; ++i) {
                                   const float gate = rows_at(gates, index).data[i];
                                   const float up = rows_at(ups, index).data[i];
                                   const float dh = route.weight * rows_at(us, index).data[i];
                                   const float open = logistic(gate);
                                   static_cast<float*>(row)[i] = dh * up * open * (1 + gate * (1 - open));
                                   static_cast<float*>(row)[width + i] = dh * gate * open;
                                   d_log_weight += dh * gate * open * up;
                                 }
                                 *rows_at(d_log_weights, route.token, route.expert).data = d_log_weight;
                               });
  Tensor* rows = routed_product_backward(graph, routes, {experts.gate, count}, graph.columns(d_inner, 0, width));
  scatter(graph, routes,
          routed_product_backward(graph, routes, {experts.up, count}, graph.columns(d_inner, width, width), rows),
          false, dx);
}

}  // namespace giveway::kernels
