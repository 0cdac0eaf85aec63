// What this machine can do at best, on the number of threads given: memory bandwidth, and the peak rates of fp32 and
// int8 products. It prints JSON.
#include <sys/mman.h>

#include <cstring>
#include <iostream>
#include <thread>
#include <vector>

#include "base/clock.h"
#include "base/json.h"
#include "kernels/simd/vec.h"

namespace giveway::kernels {
namespace {

constexpr std::size_t kBytes = 512 << 20;
constexpr int kRounds = 4'000'000;
constexpr int kChains = 12;

/// The best of several runs, in billions a second. Each thread does `amount`.
template <typename Work>
double best_rate(int threads, double amount, const Work& work) {
  double best = 0;
  for (int run = 0; run < 8; ++run) {
    const Instant start = now();
    std::vector<std::jthread> running;
    running.reserve(threads);
    for (int thread = 0; thread < threads; ++thread) running.emplace_back(work, thread);
    running.clear();
    best = std::max(best, threads * amount / Seconds(now() - start).count() / 1e9);
  }
  return best;
}

template <typename V>
void use(V v) {
  [[maybe_unused]] static thread_local volatile V sink;
  sink = v;
}

double bandwidth(int threads) {
  void* memory = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return 0;
  madvise(memory, kBytes, MADV_HUGEPAGE);
  std::memset(memory, 1, kBytes);
  double best = 0;
  for (const int places : {1, 2, 4}) {
    const std::size_t each = kBytes / sizeof(Vec) / threads / places;
    const auto read = [&](int thread) {
      const Quads* own = static_cast<const Quads*>(memory) + thread * places * each;
      Quads sum{};
      for (std::size_t i = 0; i < each; ++i) {
        for (int place = 0; place < places; ++place) sum += own[place * each + i];
      }
      use(sum);
    };
    best = std::max(best, best_rate(threads, static_cast<double>(places * each * sizeof(Vec)), read));
  }
  munmap(memory, kBytes);
  return best;
}

template <typename V, typename Step>
double peak(int threads, double operations, const Step& step) {
  return best_rate(threads, operations * kChains * kRounds, [&](int) {
    V chains[kChains] = {};
    V x{};
    pin(x);
    for (V& chain : chains) pin(chain);
    for (int round = 0; round < kRounds; ++round) {
#pragma GCC unroll 12
      for (V& chain : chains) {
        chain = step(chain, x);
        asm volatile("");
        pin(chain);
      }
    }
    for (const V& chain : chains) use(chain);
  });
}

double int8_peak(int threads) {
#if defined(__AVX512VNNI__)
  return peak<__m512i>(threads, 128, [](__m512i sum, __m512i x) {
    asm("vpdpbusd %1, %1, %0" : "+v"(sum) : "v"(x));  // GCC surrounds the intrinsic with copies.
    return sum;
  });
#elif defined(__AVX512F__) || defined(__AVX2__)
  return peak<__m256i>(threads, 64, [](__m256i sum, __m256i x) { return _mm256_maddubs_epi16(sum, x); });
#else
  return peak<int8x16_t>(threads, 32, [](int8x16_t sum, int8x16_t x) {
    return vreinterpretq_s8_s32(vdotq_s32(vreinterpretq_s32_s8(sum), x, x));
  });
#endif
}

Json limits(int threads) {
  return {{"memory_gb_s", bandwidth(threads)},
          {"fp32_gflop_s", peak<Vec>(threads, 2 * kLanes, [](Vec sum, Vec x) { return fma(x, x, sum); })},
          {"int8_gop_s", int8_peak(threads)}};
}

}  // namespace
}  // namespace giveway::kernels

int main(int argc, char** argv) {
  try {
    std::cout << giveway::to_text(giveway::kernels::limits(argc > 1 ? std::stoi(argv[1]) : 1)) << '\n';
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
