// ModelOpt's config. Its `config_groups` only repeat what `quant_algo` says.

#include "runtime/checkpoint/config/Config.h"
#include "runtime/support/Text.h"

using namespace llvm;

namespace scalemm::checkpoint {
namespace {

struct Algorithm {
  StringRef name;
  Element element;
  /// `group_size` takes the place of each extent above 1.
  Block block;
  Input input;
};

} // namespace

using enum Element;
using enum Scaling;

constexpr Input staticFp8 = {Operand{E4M3, Tensor}, true};
constexpr Input nvfp4 = {Operand{E2M1, NV, ScaleLayout::Plain, true}, true};

constexpr Algorithm algorithms[] = {
    {"FP8", E4M3, {}, staticFp8},
    {"FP8_PER_CHANNEL_PER_TOKEN", E4M3, {1, 0}, {Operand{E4M3, Row}, false}},
    {"FP8_PB_WO", E4M3, {128, 128}, unquantisedInput},
    {"MXFP8", E4M3, {1, 32}, {Operand{E4M3, MX}, false}},
    {"MXFP4", E2M1, {1, 32}, {Operand{E2M1, MX}, false}},
    {"W4A16_MXFP4", E2M1, {1, 32}, unquantisedInput},
    {"W4A8_MXFP4_FP8", E2M1, {1, 32}, staticFp8},
    {"NVFP4", E2M1, {1, 16}, nvfp4},
    // A layer whose smoothing is not folded away has a pre_quant_scale.
    {"NVFP4_AWQ", E2M1, {1, 16}, nvfp4},
    {"W4A16_NVFP4", E2M1, {1, 16}, unquantisedInput},
    {"W4A8_NVFP4_FP8", E2M1, {1, 32}, staticFp8},
    {"W4A16_AWQ", Int4, {1, 128}, unquantisedInput},
};

static Declaration declare(StringRef name, int64_t group) {
  const Algorithm *known =
      std::ranges::find(algorithms, StringRef(name.upper()), &Algorithm::name);
  if (known == std::end(algorithms))
    return {.foreignType = name.str()};
  Declaration declaration = {
      .element = known->element, .block = known->block, .input = known->input};
  for (int64_t *extent : {&declaration.block->rows, &declaration.block->k})
    if (*extent > 1 && group > 0)
      *extent = group;
  // Its exporter can swizzle these, and does not record whether it did.
  if (known->name.contains("NVFP4"))
    declaration.layout.reset();
  return declaration;
}

void readModelOpt(Field quantization, Field, Config &config) {
  quantization.warnOfUnknown(
      "quant_method quant_library quant_algo group_size quantized_layers "
      "config_groups ignore exclude_modules producer pre_quant_scale "
      "has_zero_point "
      "kv_cache_quant_algo kv_cache_scheme kv_cache_quantized_layers "
      "kv_cache_schema_version kv_cache_deployment_supported",
      config.warnings);
  auto add = [&](StringRef glob, Field entry) {
    StringRef name = entry["quant_algo"].text();
    int64_t group = entry["group_size"].integer().value_or(0);
    if (name.empty() || name == "MIXED_PRECISION")
      return;
    Declaration declaration = declare(name, group);
    if (entry["has_zero_point"])
      declaration = {.foreignType = name.str() + " with zero points"};
    config.targets.addGlob(glob, config.add(declaration));
  };
  for (auto [layer, entry] : quantization["quantized_layers"].members()) {
    add(layer, entry);
    if (config.warnings.empty())
      entry.warnOfUnknown(
          "quant_algo group_size pre_quant_scale has_zero_point",
          config.warnings);
  }
  add("*", quantization);
  for (StringRef key : {"exclude_modules", "ignore"})
    for (Field glob : quantization[key].items())
      config.ignored.addGlob(glob.text());
}

} // namespace scalemm::checkpoint
