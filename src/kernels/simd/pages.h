#pragma once

// The three forms of a page of keys or values. Keys are [head_dim][32 cells], and values are [32 cells][head_dim].

#include "kernels/simd/vec.h"

namespace giveway::kernels {
namespace {

/// T is float or Half.
template <typename T>
struct PlainPages {
  static std::ptrdiff_t bytes(int dim) { return std::ptrdiff_t{kPageCells} * dim * sizeof(T); }
  static const T* keys(const void* page, int, float*) { return static_cast<const T*>(page); }
  static const T* values(const void* page, int, int, float*) { return static_cast<const T*>(page); }

  static void put(const float* key, const float* value, int dim, int cell, void* keys, void* values) {
    for (int i = 0; i < dim; i += kLanes) {
      store(static_cast<T*>(values) + cell * dim + i, load(value + i));
      T rounded[kLanes];
      store(rounded, load(key + i));
      for (int j = 0; j < kLanes; ++j) static_cast<T*>(keys)[(i + j) * kPageCells + cell] = rounded[j];
    }
  }
};

/// Q8_0's numbers in another order: a page's bytes, then an f16 scale [block][32 cells] for each 32 values of a cell.
/// A page is widened into `buffer` when it is used.
struct BytePages {
  static std::ptrdiff_t bytes(int dim) { return std::ptrdiff_t{kPageCells} * (dim + dim / kBlock * sizeof(Half)); }

  static const float* keys(const void* page, int dim, float* buffer) {
    for (int block = 0; block < dim / kBlock; ++block) {
      for (int cell = 0; cell < kPageCells; cell += kLanes) {
        const Vec scale = load(scales(page, dim) + block * kPageCells + cell);
        for (int i = block * kBlock * kPageCells + cell, end = i + kBlock * kPageCells; i < end; i += kPageCells) {
          store(buffer + i, load(static_cast<const std::int8_t*>(page) + i) * scale);
        }
      }
    }
    return buffer;
  }

  static const float* values(const void* page, int dim, int cells, float* buffer) {
    alignas(64) float widened[kMaxHeadDim / kBlock * kPageCells];
    for (int i = 0; i < dim / kBlock * kPageCells; i += kLanes) store(widened + i, load(scales(page, dim) + i));
    for (int cell = 0; cell < cells; ++cell) {
      for (int i = 0; i < dim; i += kLanes) {
        const Vec scale = splat(widened[i / kBlock * kPageCells + cell]);
        store(buffer + cell * dim + i, load(static_cast<const std::int8_t*>(page) + cell * dim + i) * scale);
      }
    }
    return buffer;
  }

  static void put(const float* key, const float* value, int dim, int cell, void* keys, void* values) {
    put_one(key, dim, cell, keys, cell, kPageCells);
    put_one(value, dim, cell, values, cell * dim, 1);
  }

 private:
  static const Half* scales(const void* page, int dim) { return static_cast<const Half*>(page) + kPageCells * dim / 2; }

  static void put_one(const float* x, int dim, int cell, void* page, int first, int step) {
    for (int block = 0; block < dim / kBlock; ++block, x += kBlock) {
      Vec largest = splat(0);
      for (int i = 0; i < kBlock; i += kLanes) largest = max(largest, magnitude(load(x + i)));
      Half scale[kLanes];
      store(scale, splat(lane_max(largest) / 127));
      static_cast<Half*>(page)[kPageCells * dim / 2 + block * kPageCells + cell] = scale[0];
      const float stored = load(scale)[0];
      for (int i = 0; i < kBlock; ++i, first += step) {
        const float steps = x[i] / stored;  // NaN for a block of zeros.
        static_cast<std::int8_t*>(page)[first] =
            static_cast<std::int8_t>(steps > -127 ? (steps < 127 ? __builtin_rintf(steps) : 127) : -127);
      }
    }
  }
};

/// Calls `use` with the form of that type.
template <typename Use>
inline void with_pages(CellType type, const Use& use) {
  if (type == CellType::kHalf) {
    use(PlainPages<Half>());
  } else if (type == CellType::kByte) {
    use(BytePages());
  } else {
    use(PlainPages<float>());
  }
}

inline void store_cell(const float* key, const float* value, int dim, CellType type, std::int64_t cell, void* keys,
                       void* values) {
  with_pages(type, [&](auto form) {
    const std::ptrdiff_t page = cell / kPageCells * form.bytes(dim);
    form.put(key, value, dim, static_cast<int>(cell % kPageCells), static_cast<char*>(keys) + page,
             static_cast<char*>(values) + page);
  });
}

}  // namespace
}  // namespace giveway::kernels
