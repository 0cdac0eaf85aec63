#pragma once

#include <string_view>

/// Files that are built into the program. cmake/embed.cmake defines them.
namespace giveway::api::embedded {

extern const std::string_view index_html;
extern const std::string_view page_js;
extern const std::string_view page_css;
extern const std::string_view icon_svg;
extern const std::string_view openapi_json;

}  // namespace giveway::api::embedded
