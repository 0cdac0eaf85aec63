#include "model/weight.h"

namespace giveway::model {

Tensor* Weight::backward(Graph& graph, Tensor* dy, Tensor* sum) const {
  std::int64_t column = 0;
  for (const kernels::Matrix& part : parts_) {
    sum = kernels::product_backward(graph, part, graph.columns(dy, column, part.tensor->ne[1]), sum);
    column += part.tensor->ne[1];
  }
  return sum;
}

Weight Weight::strip(Graph& graph, int first, int count) const {
  Weight strip;
  strip.append({graph.rows(parts_.front().tensor, first, count), parts_.front().set});
  return strip;
}

double Weight::size() const {
  double size = 0;
  for (const kernels::Matrix& part : parts_) size += static_cast<double>(ggml_nelements(part.tensor));
  return size;
}

}  // namespace giveway::model
