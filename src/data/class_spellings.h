#pragma once

#include <map>

#include "data/row_forms.h"

namespace giveway::data {

/// Finds a class that was typed with differences of letter case, outer space or a full stop. It looks only at files
/// whose answers are all a few words, as a classifier's are.
class ClassSpellings {
 public:
  void add(const Row& row, std::int64_t line);
  /// To follow "FILE has". Nothing if each class has one spelling. It is logged, so it gives lines and no text.
  std::optional<std::string> remark() const;

 private:
  bool is_classifier_ = true;
  std::size_t spellings_ = 0;
  /// By what is left without those differences: each spelling, with its first line.
  std::map<std::string, std::map<std::string, std::int64_t>> classes_;
};

}  // namespace giveway::data
