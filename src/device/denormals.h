#pragma once

#ifdef __x86_64__
#include <pmmintrin.h>
#endif

namespace giveway::device {

/// While it lasts, this thread and those that it starts take denormal numbers as 0. A confident model's probabilities
/// are full of them, and Intel's CPUs are tens of times slower on each.
class FlushDenormals {
#ifdef __x86_64__
 public:
  FlushDenormals() { _mm_setcsr(before_ | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals() { _mm_setcsr(before_); }

 private:
  unsigned before_ = _mm_getcsr();
#endif
};

}  // namespace giveway::device
