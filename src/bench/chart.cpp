#include "bench/chart.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/strings.h"
#include "client/terminal.h"

namespace giveway::bench {
namespace {

constexpr double kWidth = 900;
constexpr double kHeight = 440;
constexpr double kLeft = 70;
constexpr double kRight = kWidth - 30;
constexpr double kTop = 80;
constexpr double kBottom = kHeight - 60;
constexpr double kLegendSpacing = 200;
/// Series stand this far apart within a category.
constexpr double kSeriesSpacing = 12;
/// Okabe and Ito's, which colour-blind readers can tell apart.
constexpr std::array kColours = {"#0072b2", "#d55e00", "#009e73", "#444444"};

struct Axis {
  double low = 0;
  double high = 0;
  double step = 1;

  void include(double value) {
    low = std::min(low, value);
    high = std::max(high, value);
  }

  /// Widens it to a few whole steps of 1, 2 or 5 times a power of ten.
  void round_out() {
    const double rough = (high > low ? high - low : 1) / 6;
    const double power = std::pow(10, std::floor(std::log10(rough)));
    step = power * (rough > 5 * power ? 10 : rough > 2 * power ? 5 : 2);
    low = std::floor(low / step) * step;
    high = (std::floor(high / step) + 1) * step;
  }

  std::vector<double> ticks() const {
    std::vector<double> values;
    for (long i = std::lround(low / step); i <= std::lround(high / step); ++i) values.push_back(i * step);
    return values;
  }

  double share(double value) const { return (value - low) / (high - low); }
};

std::string text(double x, double y, std::string_view content, std::string_view attributes = "") {
  const std::string escaped = replace_all(replace_all(client::printable_line(content), "&", "&amp;"), "<", "&lt;");
  return fmt::format("<text x='{:.1f}' y='{:.1f}' {}>{}</text>\n", x, y, attributes, escaped);
}

std::string line(double x1, double y1, double x2, double y2, std::string_view colour) {
  return fmt::format("<path d='M{:.1f} {:.1f}L{:.1f} {:.1f}' stroke='{}'/>\n", x1, y1, x2, y2, colour);
}

std::string dot(double x, double y, std::string_view colour) {
  return fmt::format("<circle cx='{:.1f}' cy='{:.1f}' r='4' fill='{}' fill-opacity='0.8'/>\n", x, y, colour);
}

class Plot {
 public:
  explicit Plot(const Chart& chart) : chart_(chart) {
    for (const Series& series : chart.series) {
      for (const Point& point : series.points) {
        x_.include(point.x);
        for (const double y : {point.y, point.range.low.value_or(0), point.range.high.value_or(0)}) y_.include(y);
      }
    }
    x_.round_out();
    y_.round_out();
    if (!chart.categories.empty()) x_ = {.low = -0.5, .high = chart.categories.size() - 0.5};
  }

  std::string axes() const {
    constexpr std::string_view kCentred = "text-anchor='middle'";
    std::string svg = text((kLeft + kRight) / 2, kHeight - 15, chart_.x_label, kCentred) +
                      text(-(kTop + kBottom) / 2, 22, chart_.y_label, "text-anchor='middle' transform='rotate(-90)'");
    for (const double y : y_.ticks()) {
      svg += line(kLeft, down(y), kRight, down(y), y == 0 ? "#444444" : "#dddddd");
      svg += text(kLeft - 8, down(y) + 4, fmt::format("{:g}", y), "text-anchor='end'");
    }
    for (std::size_t i = 0; i < chart_.categories.size(); ++i) {
      svg += text(across(i), kBottom + 20, chart_.categories[i], "text-anchor='middle' font-size='10'");
    }
    if (chart_.categories.empty()) {
      for (const double x : x_.ticks()) svg += text(across(x), kBottom + 20, fmt::format("{:g}", x), kCentred);
    }
    return svg;
  }

  std::string series(std::size_t index) const {
    const char* colour = kColours[index % kColours.size()];
    const double legend = kLeft + kLegendSpacing * index;
    const double shift = chart_.categories.empty() ? 0 : kSeriesSpacing * (index - (chart_.series.size() - 1) / 2.0);
    std::string svg = dot(legend + 4, 54, colour) + text(legend + 14, 58, chart_.series[index].name);
    for (const auto& [x, y, range] : chart_.series[index].points) {
      const double centre = across(x) + shift;
      if (range.low && range.high) svg += line(centre, down(*range.low), centre, down(*range.high), colour);
      svg += dot(centre, down(y), colour);
    }
    return svg;
  }

 private:
  double across(double x) const { return std::lerp(kLeft, kRight, x_.share(x)); }
  double down(double y) const { return std::lerp(kBottom, kTop, y_.share(y)); }

  const Chart& chart_;
  Axis x_;
  Axis y_;
};

}  // namespace

std::string to_svg(const Chart& chart) {
  const Plot plot(chart);
  std::string svg = fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {} {}' font-family='sans-serif' font-size='13'>\n"
      "<rect width='100%' height='100%' fill='white'/>\n",
      kWidth, kHeight);
  svg += text(kLeft, 30, chart.title, "font-size='16' font-weight='bold'") + plot.axes();
  for (std::size_t i = 0; i < chart.series.size(); ++i) svg += plot.series(i);
  return svg + "</svg>\n";
}

}  // namespace giveway::bench
