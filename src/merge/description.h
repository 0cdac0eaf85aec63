#pragma once

#include "chat/prompter.h"
#include "merge/source.h"

namespace giveway::merge {

/// All of a merged model but its weights, in either format.
struct Description {
  const SourceFiles& source;  ///< Its `config` is the merged model's.
  const chat::Prompter& prompter;
  std::string name;
  std::optional<std::string> base_id;
  std::string mark;  ///< See formats::ModelFiles::merge_mark().
  std::optional<std::string> chat_template;
  model::UsualSampling sampling;
  std::string card;

  /// The token that the template ends an assistant's turn with, or else the tokenizer's own.
  std::optional<Token> end_of_turn() const;
  /// Whether llama.cpp and Ollama are to put BOS before a prompt. They do so for a chat too, where Giveway has it only
  /// if the template writes it.
  bool adds_bos() const;
};

/// The served template, with the instruction as the system message of conversations that start with none.
std::optional<std::string> template_with(const chat::Prompter& prompter, const std::optional<std::string>& instruction);

/// Qwen3.5 deals RoPE's frequencies in turn to an image's three axes. For text the axes have one position.
inline std::array<std::int32_t, 3> rope_sections(const model::Config& config) {
  const int frequencies = config.rope.dims() / 2;
  return {(frequencies + 2) / 3, (frequencies + 1) / 3, frequencies / 3};
}

/// Refuses a model whose settings only the format that it is in can state.
void check_convertible(const model::Config& config, bool to_gguf);

}  // namespace giveway::merge
