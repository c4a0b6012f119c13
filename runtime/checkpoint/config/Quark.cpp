// AMD Quark's config.

#include "runtime/checkpoint/config/Config.h"
#include "runtime/support/Text.h"
#include "llvm/ADT/StringSwitch.h"

using namespace llvm;

namespace scalemm::checkpoint {

static std::optional<Element> elementOf(Field stage) {
  return StringSwitch<std::optional<Element>>(stage["dtype"].text())
      .Case("fp8_e4m3", Element::E4M3)
      .Case("fp8_e5m2", Element::E5M2)
      .Case("fp6_e2m3", Element::E2M3)
      .Case("fp6_e3m2", Element::E3M2)
      .Case("fp4", Element::E2M1)
      .Default(std::nullopt);
}

/// Unset if its groups or channels lie along the other axis.
static std::optional<Block> sharingOf(Field stage) {
  StringRef scheme = stage["qscheme"].text();
  std::optional<int64_t> axis = stage["ch_axis"].integer();
  bool lastAxis = axis == -1 || axis == 1;
  if (scheme == "per_tensor")
    return Block{};
  if (scheme == "per_channel" && !lastAxis)
    return Block{1, 0};
  if (scheme == "per_group" && (lastAxis || !axis))
    return Block{
        1, std::max<int64_t>(stage["group_size"].integer().value_or(0), 0)};
  return scheme == "per_block" ? blockOf(stage["block_size"]) : std::nullopt;
}

static Declaration declare(Field layer) {
  // NVFP4 has two stages, of which the second quantises the first's scales.
  std::vector<Field> weight = layer["weight"].items();
  std::vector<Field> input = layer["input_tensors"].items();
  Declaration declaration = {.element = elementOf(weight[0]),
                             .block = sharingOf(weight[0]),
                             .input = unquantisedInput};
  if (!declaration.element)
    declaration.foreignType = weight[0]["dtype"].text();
  else if (weight.size() > 1 && !weight[1]["is_scale_quant"])
    declaration.refusal = "Quark quantised it twice, which scalemm cannot undo";
  else if (weight[0]["scale_format"].text() == "e5m3" ||
           (weight.size() > 1 && elementOf(weight[1]) != Element::E4M3))
    declaration.refusal = "its block scales are neither e8m0 nor e4m3";
  else if (!declaration.block)
    declaration.refusal = "its qscheme and ch_axis give scales that are not "
                          "for a tensor, rows, groups along K or blocks";
  if (!input.empty()) {
    // Of an input, the channels are tokens whichever axis is named.
    bool tokens = input[0]["qscheme"].text() == "per_channel";
    std::optional<Block> block = tokens ? Block{1, 0} : sharingOf(input[0]);
    declaration.setInput(block ? elementOf(input[0]) : std::nullopt,
                         block.value_or(Block{}), !input.back()["is_dynamic"]);
  }
  if (layer["bias"])
    declaration.refusal = "its bias is quantised, which scalemm cannot undo";
  // Outputs are quantised for the KV cache, which is not the layer's business.
  layer.warnOfUnknown("weight input_tensors output_tensors bias target_device",
                      declaration.warnings);
  return declaration;
}

static void readRotation(Field algorithm, Config &config) {
  Rotation rotation = {"algo_config's rotation"};
  std::vector<Field> listed =
      algorithm["online_config"]["online_rotation_layers"].items();
  for (Field layer : listed)
    rotation.targets.addGlob(layer.text());
  // Otherwise the layers follow from a template that needs the model.
  if (listed.empty())
    rotation.targets.addGlob("*");
  if (!listed.empty() || algorithm["online_r1_rotation"] || algorithm["r4"])
    config.rotations.push_back(rotation);
  if (algorithm["r3"])
    config.rotations.push_back({rotation.source, /*inAttention=*/true});
}

void readQuark(Field quantization, Field, Config &config) {
  quantization.warnOfUnknown(
      "quant_method global_quant_config layer_quant_config exclude export "
      "layer_type_quant_config algo_config quant_mode version pack_method "
      "kv_cache_quant_config kv_cache_post_rope softmax_quant_spec",
      config.warnings);
  auto add = [&](StringRef glob, Field layer) {
    if (layer["weight"])
      config.targets.addGlob(glob, config.add(declare(layer)));
  };
  for (auto [glob, layer] : quantization["layer_quant_config"].members())
    add(glob, layer);
  add("*", quantization["layer_type_quant_config"]["Linear"]);
  add("*", quantization["global_quant_config"]);
  for (Field glob : quantization["exclude"].items())
    config.ignored.addGlob(glob.text());
  // Its other algorithms leave nothing to do at run time.
  for (Field algorithm : quantization["algo_config"].items())
    if (algorithm["name"].text() == "rotation")
      readRotation(algorithm, config);
    else if (algorithm["name"].text() == "quarot")
      config.rotations.emplace_back("algo_config's quarot")
          .targets.addGlob("*");
}

} // namespace scalemm::checkpoint
