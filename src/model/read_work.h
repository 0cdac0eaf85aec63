#pragma once

#include <map>

#include "model/model.h"

namespace giveway::model {

/// The operations of reading through all layers, by rate_key().
struct ReadWork {
  std::map<int, double> per_token;
  std::map<int, double> per_key;  ///< For each token, and each key before it.
};

ReadWork read_work(const Model& model);

}  // namespace giveway::model
