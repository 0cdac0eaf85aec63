#include "merge/convert.h"

#include <cmath>
#include <numeric>

#include "base/error.h"

namespace giveway::merge {
namespace {

/// For each of a folder's rows or columns, its place in GGUF. Empty if none moves.
using Places = std::vector<std::int64_t>;

enum class Values : std::uint8_t { kSame, kPlusOne, kNegatedExp };  ///< What GGUF holds of a folder's value.

/// One tensor in both formats.
struct Link {
  std::string gguf;
  std::string folder;
  Values values = Values::kSame;
  Places rows;
  Places columns;
};

Places interleaved_heads(int rows, int head_dim) {
  Places places(head_dim > 0 ? rows : 0);
  for (int row = 0; row < std::ssize(places); ++row) places[row] = formats::interleaved_row(row, head_dim);
  return places;
}

/// Value heads of `size` each, after `offset` others. See kernels::DeltaShape::interleaved.
Places value_heads(const kernels::DeltaShape& shape, int offset, int size) {
  Places places(offset + shape.value_heads * size);
  std::iota(places.begin(), places.end(), 0);
  for (int index = 0; index < shape.value_heads * size; ++index) {
    const int head = index / size;
    places[offset + index] =
        offset + (head % shape.copies() * shape.key_heads + head / shape.copies()) * size + index % size;
  }
  return places;
}

/// With names within a layer.
std::vector<Link> layer_links(const model::Config& config, int layer) {
  const model::Family& family = config.family;
  std::vector<Link> links;
  const auto add_norm = [&](std::string_view gguf, std::string_view folder) {
    links.push_back({fmt::format("{}.weight", gguf), fmt::format("{}.weight", folder),
                     family.norms_add_one ? Values::kPlusOne : Values::kSame});
  };
  add_norm("attn_norm", "input_layernorm");
  add_norm(family.gguf_feed_norm, family.post_norms ? "pre_feedforward_layernorm" : "post_attention_layernorm");
  if (family.post_norms) {
    add_norm("post_attention_norm", "post_attention_layernorm");
    add_norm("post_ffw_norm", "post_feedforward_layernorm");
  }
  for (const formats::Target target : formats::kTargets) {
    if (!config.has(layer, target)) continue;
    const formats::TargetNames& names = formats::kTargetNames[target];
    const auto add = [&](const char* ending) -> Link& {
      return links.emplace_back(
          Link{fmt::format("{}.{}", names.gguf, ending), fmt::format("{}.{}.{}", names.module, names.peft, ending)});
    };
    add("weight").rows =
        interleaved_heads(config.outputs(target), target <= formats::kKey ? config.interleaved_head() : 0);
    if (family.qkv_bias && target <= formats::kValue) add("bias");
  }
  if (family.experts) links.push_back({"ffn_gate_inp.weight", "mlp.gate.weight"});
  if (config.mixers[layer] != model::MixerKind::kDelta) {
    if (family.head_norms) {
      add_norm("attn_q_norm", "self_attn.q_norm");
      add_norm("attn_k_norm", "self_attn.k_norm");
    }
    return links;
  }
  const kernels::DeltaShape& delta = config.delta;
  const Places channels = value_heads(delta, delta.channels() - delta.value_width(), delta.value_dim);
  const Places values = value_heads(delta, 0, delta.value_dim);
  const Places heads = value_heads(delta, 0, 1);
  links.push_back({"attn_qkv.weight", "linear_attn.in_proj_qkv.weight", Values::kSame, channels});
  links.push_back({"attn_gate.weight", "linear_attn.in_proj_z.weight", Values::kSame, values});
  links.push_back({"ssm_beta.weight", "linear_attn.in_proj_b.weight", Values::kSame, heads});
  links.push_back({"ssm_alpha.weight", "linear_attn.in_proj_a.weight", Values::kSame, heads});
  links.push_back({"ssm_conv1d.weight", "linear_attn.conv1d.weight", Values::kSame, channels});
  links.push_back({"ssm_out.weight", "linear_attn.out_proj.weight", Values::kSame, {}, values});
  links.push_back({"ssm_a", "linear_attn.A_log", Values::kNegatedExp, {}, heads});
  links.push_back({"ssm_dt.bias", "linear_attn.dt_bias", Values::kSame, {}, heads});
  links.push_back({"ssm_norm.weight", "linear_attn.norm.weight"});
  return links;
}

std::vector<Link> links_of(const model::Config& config, const std::string& root) {
  std::vector<Link> links;
  links.push_back({"token_embd.weight", root + "embed_tokens.weight"});
  links.push_back(
      {"output_norm.weight", root + "norm.weight", config.family.norms_add_one ? Values::kPlusOne : Values::kSame});
  if (!config.tied_head) links.push_back({"output.weight", folder_head(root)});
  for (int layer = 0; layer < config.layers; ++layer) {
    for (Link& link : layer_links(config, layer)) {
      link.gguf = fmt::format("blk.{}.{}", layer, link.gguf);
      link.folder = fmt::format("{}layers.{}.{}", root, layer, link.folder);
      links.push_back(std::move(link));
    }
  }
  return links;
}

Places inverse(const Places& places) {
  Places back(places.size());
  for (std::size_t i = 0; i < places.size(); ++i) back[places[i]] = static_cast<std::int64_t>(i);
  return back;
}

float converted_value(float value, Values values, bool to_gguf) {
  if (values == Values::kPlusOne) return to_gguf ? value + 1 : value - 1;
  if (values == Values::kNegatedExp) return to_gguf ? -std::exp(value) : std::log(-value);
  return value;
}

LazyTensor converted(const LazyTensor& from, const Link& link, bool to_gguf) {
  if (link.values == Values::kSame && link.rows.empty() && link.columns.empty()) return from;
  const bool fits = (link.rows.empty() || std::ssize(link.rows) == from.rows()) &&
                    (link.columns.empty() || std::ssize(link.columns) == from.columns());
  if (!fits)
    refuse("The tensor {} does not have the shape that the model's settings call for.",
           to_gguf ? link.folder : link.gguf);
  // Where each of the result's rows and columns comes from.
  const Places rows = to_gguf ? inverse(link.rows) : link.rows;
  const Places columns = to_gguf ? inverse(link.columns) : link.columns;
  const auto read = [from, rows, columns, values = link.values, to_gguf](std::int64_t first, std::int64_t count) {
    std::vector<float> result;
    for (std::int64_t row = first; row < first + count; ++row) {
      const std::vector<float> source = from.read(rows.empty() ? row : rows[row], 1);
      for (std::size_t column = 0; column < source.size(); ++column)
        result.push_back(converted_value(source[columns.empty() ? column : columns[column]], values, to_gguf));
    }
    return result;
  };
  LazyTensor result{from.shape, read, std::nullopt};
  // A folder's convolution has a dimension of 1 between its channels and its taps.
  if (link.gguf.ends_with("conv1d.weight"))
    result.shape = to_gguf ? Places{from.rows(), from.columns()} : Places{from.rows(), 1, from.columns()};
  return result;
}

const LazyTensor& required(const LazyTensors& tensors, const std::string& name) {
  if (!tensors.contains(name)) refuse("The base's files have no tensor {}.", name);
  return tensors.at(name);
}

LazyTensor some_rows(const LazyTensor& from, std::int64_t start, std::int64_t rows) {
  if (start + rows > from.rows()) refuse("A tensor of the base's files has too few rows.");
  return {{rows, from.columns()},
          [from, start](std::int64_t first, std::int64_t count) { return from.read(start + first, count); },
          std::nullopt};
}

LazyTensor stacked(const std::vector<LazyTensor>& parts) {
  const std::int64_t rows = parts.front().rows();
  const auto read = [parts, rows](std::int64_t first, std::int64_t count) {
    std::vector<float> result;
    for (std::int64_t row = first; row < first + count; ++row)
      std::ranges::copy(parts[row / rows].read(row % rows, 1), std::back_inserter(result));
    return result;
  };
  return {{std::ssize(parts), rows, parts.front().columns()}, read, std::nullopt};
}

/// GGUF has one tensor for a projection of all experts, and a folder one for each. Calls `visit` with both names.
void each_expert_projection(
    const model::Config& config, const std::string& root,
    const std::function<void(const std::string& gguf, const std::vector<std::string>& folder)>& visit) {
  for (int layer = 0; layer < config.layers && config.family.experts; ++layer) {
    for (const formats::Target target : {formats::kGate, formats::kUp, formats::kDown}) {
      const formats::TargetNames& names = formats::kTargetNames[target];
      std::vector<std::string> folder(config.routing.experts);
      for (int expert = 0; expert < config.routing.experts; ++expert)
        folder[expert] = fmt::format("{}layers.{}.mlp.experts.{}.{}.weight", root, layer, expert, names.peft);
      visit(fmt::format("blk.{}.{}_exps.weight", layer, names.gguf), folder);
    }
  }
}

}  // namespace

void split_joined(LazyTensors& gguf, const model::Config& config) {
  for (int layer = 0; layer < config.layers; ++layer) {
    const auto name = [layer](const char* stem) { return fmt::format("blk.{}.{}.weight", layer, stem); };
    const auto split = [&](const char* joined, const char* first, std::int64_t first_rows, const char* second) {
      if (!gguf.contains(name(joined))) return;
      const LazyTensor both = gguf[name(joined)];
      gguf[name(first)] = some_rows(both, 0, first_rows);
      gguf[name(second)] = some_rows(both, first_rows, both.rows() - first_rows);
      gguf.erase(name(joined));
    };
    split("attn_qkv_gate", "attn_qkv", config.delta.channels(), "attn_gate");
    split("ssm_beta_alpha", "ssm_beta", config.delta.value_heads, "ssm_alpha");
  }
}

LazyTensors to_gguf_tensors(const LazyTensors& folder, const model::Config& config) {
  const std::string root = folder_root(folder);
  LazyTensors gguf;
  for (const Link& link : links_of(config, root))
    gguf[link.gguf] = converted(required(folder, link.folder), link, true);
  each_expert_projection(config, root, [&](const std::string& name, const std::vector<std::string>& names) {
    std::vector<LazyTensor> experts(names.size());
    std::ranges::transform(names, experts.begin(), [&](const std::string& each) { return required(folder, each); });
    gguf[name] = stacked(experts);
  });
  if (config.rope_scaling.kind == model::RopeScaling::Kind::kLlama3) {
    LazyTensor& factors = gguf["rope_freqs.weight"];
    factors.shape = {std::ssize(config.rope.divisors)};
    factors.read = [divisors = config.rope.divisors](std::int64_t, std::int64_t) { return divisors; };
  }
  return gguf;
}

LazyTensors to_folder_tensors(LazyTensors gguf, const model::Config& config) {
  split_joined(gguf, config);
  LazyTensors folder;
  for (const Link& link : links_of(config, "model."))
    folder[link.folder] = converted(required(gguf, link.gguf), link, false);
  each_expert_projection(config, "model.", [&](const std::string& name, const std::vector<std::string>& names) {
    const LazyTensor& all = required(gguf, name);
    const std::int64_t rows = all.rows() / std::ssize(names);
    for (std::int64_t expert = 0; expert < std::ssize(names); ++expert)
      folder[names[expert]] = some_rows(all, expert * rows, rows);
  });
  return folder;
}

}  // namespace giveway::merge
