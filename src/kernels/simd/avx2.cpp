#ifdef __x86_64__

#include "kernels/simd/whole_set.h"

namespace giveway::kernels {
namespace {

template <typename V>
__m256i raw(V v) {
  return reinterpret_cast<__m256i>(v);
}

/// Keeps the compiler from regrouping a chain of sums, which spills them.
IntVec pinned(__m256i sum) {
  pin(sum);
  return reinterpret_cast<IntVec>(sum);
}

/// Two vectors as 16 words, in order.
__m256i words_of(const IntVec* rounded) {
  return _mm256_permute4x64_epi64(_mm256_packs_epi32(raw(rounded[0]), raw(rounded[1])), 0xD8);
}

/// AVX2's product of bytes saturates on wide weights. Widening them once for several rows and using vpmaddwd does
/// not, and leaves the activations 16 bits.
struct WordDot {
  using Value = std::int16_t;
  static constexpr int kLimit = 32767;
  static constexpr int kRows = 5;
  static constexpr int kShift = 0;

  /// Of each quad, the first and third, then the second and fourth.
  static void pack(const IntVec* rounded, Value* to) {
    const __m128i evens_first = _mm_setr_epi8(0, 1, 4, 5, 2, 3, 6, 7, 8, 9, 12, 13, 10, 11, 14, 15);
    for (int v = 0; v < kBlockVecs; v += 2) {
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(to + v * kLanes),
                          _mm256_shuffle_epi8(words_of(rounded + v), _mm256_broadcastsi128_si256(evens_first)));
    }
  }
  static IntVec start(std::int32_t offset) { return IntVec{} + offset; }
  static IntVec add(IntVec dot, Quads weights, const Value* x) {
    const __m256i even = _mm256_madd_epi16(raw(weights & 0x00FF00FF), _mm256_set1_epi32(word_at(x)));
    const __m256i odd = _mm256_madd_epi16(_mm256_srli_epi16(raw(weights), 8), _mm256_set1_epi32(word_at(x + 2)));
    return pinned(_mm256_add_epi32(raw(dot), _mm256_add_epi32(even, odd)));
  }
  static IntVec end(IntVec dot, std::int32_t) { return dot; }
};

/// With weights of four bits, a whole block's products of bytes fit 16 bits: 16 * 15 * 127 < 2^15.
struct NibbleDot {
  using Value = std::int8_t;
  static constexpr int kLimit = 127;
  static constexpr int kRows = 5;
  static constexpr int kShift = 0;

  static void pack(const IntVec* rounded, Value* to) {
    const __m256i bytes = _mm256_packs_epi16(words_of(rounded), words_of(rounded + 2));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), _mm256_permute4x64_epi64(bytes, 0xD8));
  }
  static IntVec start(std::int32_t) { return IntVec{}; }
  static IntVec add(IntVec dot, Quads weights, const Value* x) {
    return pinned(_mm256_add_epi16(raw(dot), _mm256_maddubs_epi16(raw(weights), _mm256_set1_epi32(word_at(x)))));
  }
  static IntVec end(IntVec dot, std::int32_t offset) {
    return reinterpret_cast<IntVec>(_mm256_madd_epi16(raw(dot), _mm256_set1_epi16(1))) + offset;
  }
};

}  // namespace

const KernelSet kAvx2 = whole_set<WordDot, NibbleDot>("avx2");

}  // namespace giveway::kernels

#endif
