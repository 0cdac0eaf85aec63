#pragma once

#include "kernels/attention.h"
#include "model/config.h"
#include "model/stages.h"
#include "model/weight.h"
#include "model/workspace.h"

namespace giveway::model {

// What mixers and feeds are handed. These refer to the model, which holds the mixers and feeds.
class Blocks;
class LayerLoader;
struct LayerWork;
struct Model;
struct ReadWork;

struct MixerTensors {
  Tensor* projected = nullptr;  ///< The result of the mixer's project()
  Tensor* mixed = nullptr;      ///< The result of its mix()
};

struct FeedTensors {
  Tensor* middle = nullptr;  ///< [width], the stream after mixing
  Tensor* inner = nullptr;   ///< The result of the feed's begin()
};

/// Where a layer's stages find and leave their tensors. Each has at least the batch's rows.
struct LayerTensors {
  Tensor* x = nullptr;
  kernels::KvLayer kv;  ///< Empty for a mixer that has no keys and values.
  MixerTensors mixer;
  FeedTensors feed;     ///< Null where no later stage reads them.
  Tensor* y = nullptr;  ///< May be x. Null when the layer is only run again for its backward pass.
};

/// What the `Gradients` of every mixer begin with.
struct MixerGradients {
  Tensor* d_mixed;
  Tensor* d_projected;
};

}  // namespace giveway::model
