#pragma once

#include <string>
#include <string_view>

namespace giveway::text {

/// llama.cpp's grammar notation as rules of Lark, with its `root` under the name `rule`. Every part without recursion
/// becomes one lexeme, which makes masks fast. Between such parts, the longest match wins.
std::string gbnf_to_lark(std::string_view gbnf, std::string_view rule);

}  // namespace giveway::text
