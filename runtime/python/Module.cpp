// scalemm._C, as _C.pyi declares it. It takes addresses and DLPack's
// descriptions, and so depends on no version of PyTorch.

#include "compiler/problem/Formats.h"
#include "compiler/problem/Targets.h"
#include "runtime/cuda/Toolkit.h"
#include "runtime/formats/Recipes.h"
#include "runtime/jit/Bucket.h"
#include "runtime/launch/TensorChecks.h"
#include "runtime/python/Bindings.h"
#include "runtime/python/Calls.h"
#include "runtime/python/Signature.h"
#include "runtime/support/Throw.h"

#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;
using namespace nb::literals;
using std::optional;
using std::string_view;

namespace scalemm::python {

/// A launch may compile, or run the simulator.
using Unlocked = nb::call_guard<nb::gil_scoped_release>;

static void bindBackends(nb::module_ &module) {
  nb::class_<Backend> backend(module, "Backend");
  backend.def_prop_ro("block_scales", [](const Backend &self) {
    return capabilitiesOf(self.info().arch).blockScales;
  });
  module.def("open_gpu", [](int ordinal) { return orThrow(openGpu(ordinal)); });
  nb::class_<Simulator>(module, "Simulator", backend)
      .def("__init__",
           [](Simulator *self, string_view arch) {
             new (self) Simulator(orThrow(parseArch(arch)));
           })
      .def("stage",
           [](Simulator &self,
              const std::vector<std::tuple<uint64_t, uint64_t, bool>> &tensors,
              const nb::callable &work) {
             std::vector<HostSpan> spans;
             spans.reserve(tensors.size());
             for (auto [address, bytes, written] : tensors)
               spans.push_back({address, bytes, written});
             orThrow(self.stage(spans, [&](const auto &at) { work(at); }));
           });
}

static void bindLayout(nb::module_ &module) {
  auto init =
      [](Layout *self, string_view format, bool second, bool mnMajor,
         int64_t rowStride, optional<std::pair<int64_t, int64_t>> scaleStrides,
         string_view scaleType, bool perRow, optional<int64_t> groupStride,
         optional<int64_t> scaleGroupStride) {
        Layout layout = {operandOf(format, /*swizzled=*/false, second),
                         rowStride,
                         {},
                         {},
                         groupStride,
                         scaleGroupStride};
        layout.operand.scaleType = orThrow(parseDataType(scaleType));
        layout.operand.globalPerRow = perRow;
        layout.operand.order = mnMajor ? Order::MNMajor : Order::KMajor;
        if (scaleStrides)
          std::tie(layout.scaleRowStride, layout.scaleKStride) = *scaleStrides;
        else if (!isWide(layout.operand))
          layout.operand.scaleLayout = ScaleLayout::Swizzled;
        new (self) Layout(layout);
      };
  nb::class_<Layout>(module, "Layout")
      .def("__init__", init, "format"_a, "second"_a, "mn_major"_a,
           "row_stride"_a, "scale_strides"_a.none(), "scale_type"_a = "f32",
           "per_row"_a = false, "group_stride"_a = nb::none(),
           "scale_group_stride"_a = nb::none());
  nb::class_<Gate>(module, "Gate")
      .def(
          "__init__",
          [](Gate *self, string_view layout, float limit, float slope,
             float offset) {
            new (self)
                Gate{orThrow(parseGateLayout(layout)), limit, slope, offset};
          },
          "layout"_a, "limit"_a = Gate().limit, "slope"_a = 1.0F,
          "offset"_a = 0.0F);
}

static optional<DataType> typeNamed(optional<string_view> name) {
  return name ? optional(orThrow(parseDataType(*name))) : std::nullopt;
}

static void bindGemm(nb::module_ &module) {
  auto init = [](GemmCall *self, Backend &backend, const Layout &a,
                 const Layout &b, int64_t m, int64_t n, int64_t k,
                 string_view output, int64_t dStride,
                 optional<string_view> bias, bool resultScale, bool accumulate,
                 bool fastAccum, int carveout, bool varyingK,
                 string_view grouping, int64_t groups, int64_t expectedM,
                 optional<int64_t> dGroupStride, string_view activation,
                 optional<Gate> gate, optional<Layout> quantized) {
    Problem problem = {.a = a.operand,
                       .b = b.operand,
                       .n = n,
                       .k = k,
                       .output = orThrow(parseDataType(output)),
                       .bias = typeNamed(bias),
                       .fastAccum = fastAccum,
                       .activation = orThrow(parseActivation(activation)),
                       .resultScale = resultScale,
                       .varyingK = varyingK,
                       .grouping = orThrow(parseGrouping(grouping)),
                       .groups = groups,
                       .gate = gate.value_or(Gate())};
    problem.expectedM = expectedM ? expectedM : roundedM(problem, m);
    if (quantized)
      problem.quantizedOutput = quantized->operand;
    Layout d = quantized.value_or(Layout());
    d.rowStride = dStride;
    d.groupStride = dGroupStride;
    if (accumulate)
      problem.c = problem.output;
    new (self) GemmCall{&backend, problem, m, a, b, d, carveout};
  };
  nb::class_<GemmCall>(module, "Gemm")
      .def("__init__", init, "backend"_a, "a"_a, "b"_a, "m"_a, "n"_a, "k"_a,
           "output"_a, "d_stride"_a, "bias"_a.none(), "result_scale"_a,
           "accumulate"_a, "fast_accum"_a, "carveout"_a = 0,
           "varying_k"_a = false, "grouping"_a = "none", "groups"_a = 0,
           "expected_m"_a = 0, "d_group_stride"_a = nb::none(),
           "activation"_a = "none", "gate"_a = nb::none(),
           "quantized"_a = nb::none(), nb::keep_alive<1, 2>())
      .def("workspace_bytes", &GemmCall::workspaceBytes)
      .def("launch", &GemmCall::launch, Unlocked());
}

static void bindExperts(nb::module_ &module) {
  auto init = [](ExpertsCall *self, Backend &backend, const Layout &gateUp,
                 const Layout &down, optional<string_view> inputs,
                 bool staticScales, int64_t tokens, int64_t experts,
                 int64_t topK, int64_t hidden, int64_t intermediate,
                 string_view type, int64_t xStride, string_view activation,
                 const Gate &gate, optional<string_view> gateUpBias,
                 optional<string_view> downBias, string_view weightType,
                 bool weighsInput, bool wideIds, int64_t expectedRows) {
    ExpertLayer layer = {.gateUp = gateUp.operand,
                         .down = down.operand,
                         .experts = experts,
                         .topK = topK,
                         .hidden = hidden,
                         .intermediate = intermediate,
                         .type = orThrow(parseDataType(type)),
                         .activation = orThrow(parseActivation(activation)),
                         .gate = gate,
                         .gateUpBias = typeNamed(gateUpBias),
                         .downBias = typeNamed(downBias),
                         .weightType = orThrow(parseDataType(weightType)),
                         .weighsInput = weighsInput,
                         .wideIds = wideIds};
    if (inputs) {
      Operand operand = orThrow(parseOperand(*inputs));
      operand.globalScale = operand.scaling == Scaling::NV;
      layer.inputs = quant::forLayer(operand, staticScales);
      layer.inputs->scaleLayout = ScaleLayout::Plain;
    }
    new (self) ExpertsCall{&backend, layer,   gateUp,      down,
                           tokens,   xStride, expectedRows};
  };
  nb::class_<ExpertsCall>(module, "Experts")
      .def("__init__", init, "backend"_a, "gate_up"_a, "down"_a,
           "inputs"_a.none(), "static_scales"_a, "tokens"_a, "experts"_a,
           "top_k"_a, "hidden"_a, "intermediate"_a, "dtype"_a, "x_stride"_a,
           "activation"_a, "gate"_a, "gate_up_bias"_a.none(),
           "down_bias"_a.none(), "weight_type"_a, "weighs_input"_a,
           "wide_ids"_a, "expected_rows"_a = 0, nb::keep_alive<1, 2>())
      .def("workspace_bytes", &ExpertsCall::workspaceBytes)
      .def("launch", &ExpertsCall::launch, Unlocked());
}

static void bindQuantizers(nb::module_ &module) {
  auto init = [](QuantizeCall *self, Backend &backend, string_view source,
                 int64_t rows, int64_t columns, int64_t sourceStride,
                 optional<Layout> straight, optional<Layout> transposed,
                 optional<int64_t> paddedRows, string_view rounding,
                 bool squareBlocks, bool powerOfTwo, bool staticScale,
                 string_view prologue, string_view activation,
                 int64_t secondStride, float epsilon) {
    if (!straight && !transposed)
      fail("a quantiser needs at least one result");
    Quantization quantization = {
        .source = orThrow(parseDataType(source)),
        .operand = (straight ? straight : transposed)->operand,
        .axes = !transposed ? Axes::Rows
                : straight  ? Axes::Both
                            : Axes::Columns,
        .rounding = orThrow(quant::parseRounding(rounding)),
        .squareBlocks = squareBlocks,
        .powerOfTwo = powerOfTwo,
        .staticScale = staticScale,
        .prologue = orThrow(quant::parsePrologue(prologue)),
        .activation = orThrow(parseActivation(activation))};
    new (self) QuantizeCall{&backend,     quantization, rows,       columns,
                            sourceStride, straight,     transposed, paddedRows,
                            secondStride, epsilon};
  };
  nb::class_<QuantizeCall>(module, "Quantize")
      .def("__init__", init, "backend"_a, "source"_a, "rows"_a, "columns"_a,
           "source_stride"_a, "straight"_a.none(), "transposed"_a.none(),
           "padded_rows"_a.none(), "rounding"_a, "square_blocks"_a,
           "power_of_two"_a, "static_scale"_a, "prologue"_a, "activation"_a,
           "second_stride"_a, "epsilon"_a, nb::keep_alive<1, 2>())
      .def("launch", &QuantizeCall::launch, Unlocked());
  nb::class_<DequantizeCall>(module, "Dequantize")
      .def(
          "__init__",
          [](DequantizeCall *self, Backend &backend, const Layout &layout,
             int64_t rows, int64_t k, string_view output) {
            new (self) DequantizeCall{&backend, layout, rows, k,
                                      orThrow(parseDataType(output))};
          },
          nb::keep_alive<1, 2>())
      .def("launch", &DequantizeCall::launch, Unlocked());
}

} // namespace scalemm::python

NB_MODULE(_C, module) { // NOLINT: the macro's own names and parameters.
  using namespace scalemm;
  // PyTorch's operator registry holds our caches past the interpreter's end.
  nb::set_leak_warnings(false);
  nb::exception<Error> error(module, "Error", PyExc_RuntimeError);
  error.attr("__module__") = "scalemm";
  module.attr("version") = SCALEMM_VERSION;
  module.attr("tensor_map_alignment") = tensorMapAlignment;
  module.attr("padded_map_alignment") = paddedMapAlignment;
  module.def("add_toolkit", &addToolkitRoot);
  nb::class_<python::SignatureReader>(module, "SignatureReader")
      .def(nb::init<nb::type_object>())
      .def("read", &python::SignatureReader::read);
  python::bindFormats(module);
  python::bindBackends(module);
  python::bindLayout(module);
  python::bindGemm(module);
  python::bindExperts(module);
  python::bindQuantizers(module);
  python::bindCheckpoint(module);
}
