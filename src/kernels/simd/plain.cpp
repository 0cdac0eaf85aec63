// The twin of the one kernel whose backward pass ggml lacks.
#define GIVEWAY_PLAIN_VECTORS
#include "kernels/simd/delta_backward.h"

namespace giveway::kernels {

const DeltaKernels kPlainDelta = delta_kernels();

}  // namespace giveway::kernels
