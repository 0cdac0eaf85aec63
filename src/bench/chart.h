#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bench/statistics.h"

namespace giveway::bench {

struct Point {
  double x = 0;
  double y = 0;
  /// Drawn as a whisker.
  Interval range;
};

struct Series {
  std::string name;
  std::vector<Point> points;
};

/// A dot plot on linear axes that include zero.
struct Chart {
  std::string title;
  std::string x_label;
  std::string y_label;
  /// If there are any, they stand at x = 0, 1, 2 and so on, in place of numbers.
  std::vector<std::string> categories;
  std::vector<Series> series;
};

std::string to_svg(const Chart& chart);

}  // namespace giveway::bench
