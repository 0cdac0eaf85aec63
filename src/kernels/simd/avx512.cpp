#ifdef __x86_64__

#include "kernels/simd/integer_product.h"
#include "kernels/simd/paged_attention.h"

namespace giveway::kernels {
namespace {

/// vpdpbusd takes unsigned weights, so each gets 128 added, and each sum starts at -128 times its activations.
struct ByteTile {
  struct Activation {
    std::int32_t quads[kBlock / 4];  ///< Four signed bytes each.
    std::int32_t offset;
    float scale;
  };
  static constexpr int kRows = 10;

  static void quantize(const float* x, int blocks, void* activations) {
    auto* out = static_cast<Activation*>(activations);
    for (int block = 0; block < blocks; ++block) {
      __m256i rounded[4];
      out[block].scale = round_block(x + block * kBlock, 127, rounded);
      __m256i total = _mm256_setzero_si256();
      for (int i = 0; i < 4; ++i) {
        _mm_storel_epi64(reinterpret_cast<__m128i*>(out[block].quads + 2 * i), _mm256_cvtsepi32_epi8(rounded[i]));
        total = _mm256_add_epi32(total, rounded[i]);
      }
      out[block].offset = _mm_cvttss_si32(_mm_set_ss(-128 * sum8(_mm256_cvtepi32_ps(total))));
    }
  }

  /// R rows by the tile's 16 outputs.
  template <int R>
  static void run(const TileBlock* weights, int blocks, const Activation* x, bool first_pass, Rows y) {
    Vec sum[R] = {};
    for (int block = 0; block < blocks; ++block) {
      const TileBlock& w = weights[block];
      if (first_pass) prefetch_block(&w + kPrefetchBlocks);
      IntVec dot[R];
      for (int r = 0; r < R; ++r) dot[r] = _mm512_set1_epi32(x[r * blocks + block].offset);
#pragma GCC unroll 8
      for (int g = 0; g < kBlock / 4; ++g) {
        const IntVec bytes = _mm512_xor_si512(_mm512_loadu_si512(w.quant[g]), _mm512_set1_epi8(-128));
        for (int r = 0; r < R; ++r) {
          dot[r] = _mm512_dpbusd_epi32(dot[r], bytes, _mm512_set1_epi32(x[r * blocks + block].quads[g]));
        }
      }
      const Vec scale = load(w.scale);
      for (int r = 0; r < R; ++r) {
        sum[r] = fma(_mm512_cvtepi32_ps(dot[r]), scale * splat(x[r * blocks + block].scale), sum[r]);
      }
    }
    for (int r = 0; r < R; ++r) store(y.data + r * y.stride, sum[r]);
  }
};

}  // namespace

const KernelSet kAvx512 = {"avx512-vnni",
                           sizeof(ByteTile::Activation),
                           ByteTile::quantize,
                           product<ByteTile>,
                           product_backward,
                           gemm,
                           dots,
                           store_cell,
                           attend,
                           attend_backward};

}  // namespace giveway::kernels

#endif
