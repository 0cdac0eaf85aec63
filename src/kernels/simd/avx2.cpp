#ifdef __x86_64__

#include "kernels/simd/integer_product.h"
#include "kernels/simd/paged_attention.h"

namespace giveway::kernels {
namespace {

/// AVX2 multiplies bytes only through a sign trick that competes for the multipliers' ports. Widening the weights
/// once for several rows and using vpmaddwd is faster, and leaves the activations 16 bits.
struct WordTile {
  struct Activation {
    std::int32_t pairs[kBlock / 4][2];  ///< Of each four inputs, the first and third, then the second and fourth.
    float scale;
  };
  static constexpr int kRows = 5;

  static void quantize(const float* x, int blocks, void* activations) {
    const __m256i evens_first =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 4, 5, 2, 3, 6, 7, 8, 9, 12, 13, 10, 11, 14, 15));
    auto* out = static_cast<Activation*>(activations);
    for (int block = 0; block < blocks; ++block) {
      __m256i rounded[4];
      out[block].scale = round_block(x + block * kBlock, 32767, rounded);
      for (int i = 0; i < 4; i += 2) {
        const __m256i words = _mm256_permute4x64_epi64(_mm256_packs_epi32(rounded[i], rounded[i + 1]), 0xD8);
        _mm256_storeu_si256(reinterpret_cast<__m256i*>(out[block].pairs[2 * i]),
                            _mm256_shuffle_epi8(words, evens_first));
      }
    }
  }

  /// R rows by the tile's two halves of 8 outputs.
  template <int R>
  static void run(const TileBlock* weights, int blocks, const Activation* x, bool first_pass, Rows y) {
    Vec sum[R][2] = {};
    for (int block = 0; block < blocks; ++block) {
      const TileBlock& w = weights[block];
      if (first_pass) prefetch_block(&w + kPrefetchBlocks);
      IntVec dot[R][2] = {};
#pragma GCC unroll 8
      for (int g = 0; g < kBlock / 4; ++g) {
        for (int odd = 0; odd < 2; ++odd) {
          IntVec words[2];
          for (int half = 0; half < 2; ++half) {
            const IntVec bytes = _mm256_loadu_si256(reinterpret_cast<const IntVec*>(w.quant[g][8 * half]));
            words[half] = _mm256_srai_epi16(odd ? bytes : _mm256_slli_epi16(bytes, 8), 8);
          }
          for (int r = 0; r < R; ++r) {
            const IntVec pair = _mm256_set1_epi32(x[r * blocks + block].pairs[g][odd]);
            for (int half = 0; half < 2; ++half) {
              dot[r][half] = _mm256_add_epi32(dot[r][half], _mm256_madd_epi16(words[half], pair));
              asm volatile("" : "+x"(dot[r][half]));  // Keeps the compiler from regrouping the sums, which spills them.
            }
          }
        }
      }
      for (int half = 0; half < 2; ++half) {
        const Vec scale = load(w.scale + 8 * half);
        for (int r = 0; r < R; ++r) {
          sum[r][half] =
              fma(_mm256_cvtepi32_ps(dot[r][half]), scale * splat(x[r * blocks + block].scale), sum[r][half]);
        }
      }
    }
    for (int r = 0; r < R; ++r) {
      for (int half = 0; half < 2; ++half) store(y.data + r * y.stride + 8 * half, sum[r][half]);
    }
  }
};

}  // namespace

const KernelSet kAvx2 = {"avx2",
                         sizeof(WordTile::Activation),
                         WordTile::quantize,
                         product<WordTile>,
                         product_backward,
                         gemm,
                         dots,
                         store_cell,
                         attend,
                         attend_backward};

}  // namespace giveway::kernels

#endif
