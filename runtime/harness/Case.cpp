#include "runtime/harness/Case.h"

#include "compiler/problem/Formats.h"
#include "compiler/problem/Groups.h"
#include "compiler/problem/Kinds.h"
#include "compiler/problem/Legality.h"
#include "compiler/schedule/Select.h"
#include "runtime/harness/Dice.h"
#include "runtime/harness/Routing.h"
#include "runtime/launch/Bindings.h"
#include "runtime/support/Try.h"
#include "llvm/Support/MathExtras.h"

using llvm::Expected;

namespace scalemm {
namespace {

/// What decides the tensors' shapes, and so is drawn before them.
struct Form {
  Grouping grouping = Grouping::None;
  int64_t groups = 0;
  GateLayout gate = GateLayout::None;
  std::optional<Operand> quantizedOutput;
};

constexpr std::pair<Argument, Storage Case::*> storages[] = {
    {Argument::A, &Case::a},           {Argument::B, &Case::b},
    {Argument::AScale, &Case::aScale}, {Argument::BScale, &Case::bScale},
    {Argument::BZero, &Case::bZero},   {Argument::Bias, &Case::bias},
    {Argument::C, &Case::c},           {Argument::D, &Case::d},
    {Argument::DScale, &Case::dScale}};

} // namespace

static bool isLegal(const Sweep &sweep, const Problem &problem) {
  return !errorToBool(checkProblem(problem, sweep.target.arch).takeError());
}

static llvm::Error drawPair(const Sweep &sweep, Case &test) {
  using Pair = std::pair<Operand, Operand>;
  // Mixed pairs and f32 ones are many, and must not crowd out the rest. So the
  // group is drawn first: f32 scales, the same narrow ones, a mixture, 16-bit
  // activations beside floats, or integers.
  std::array<std::vector<Pair>, 5> groups;
  for (const Operand &x : activationKinds())
    for (const Operand &y : weightKinds()) {
      Operand a = sweep.a.value_or(x), b = sweep.b.value_or(y);
      SCALEMM_TRY(placeScales(a, b, sweep.target.arch).takeError());
      bool narrow = hasNarrowScales(a) || hasNarrowScales(b);
      int group = isInteger(b)             ? 4
                  : isWide(a)              ? 3
                  : !narrow                ? 0
                  : a.scaling == b.scaling ? 1
                                           : 2;
      // Integers mostly meet 16-bit activations.
      groups[group].insert(groups[group].end(), isWide(a) ? 8 : 1, {a, b});
    }
  Dice dice(test.seed, Dice::Pair);
  llvm::ArrayRef<Pair> group;
  while (group.empty())
    group = groups[dice.among<int>({0, 0, 1, 1, 2, 3, 4})];
  std::tie(test.problem.a, test.problem.b) = dice.among(group);
  return llvm::Error::success();
}

static Form drawForm(const Sweep &sweep, uint64_t seed) {
  using enum Grouping;
  Dice dice(seed, Dice::Form);
  bool free = !sweep.simple && sweep.size != Sweep::Size::Large;
  Form drawn, form;
  drawn.grouping = dice.among<Grouping>(
      {Rows, Rows, Columns, K, K, Batched, Masked, RowIds, Routed});
  drawn.groups = dice.between(1, 8);
  if (int64_t many = dice.between(9, 300);
      dice.oneIn(6) && sweep.size != Sweep::Size::Large)
    drawn.groups = many;
  drawn.gate = dice.oneIn(2) ? GateLayout::Halves : GateLayout::Interleaved;
  drawn.quantizedOutput =
      dice.among<Operand>({{Element::E4M3, Scaling::Block1x128},
                           {Element::E4M3, Scaling::Block1x128},
                           {Element::E5M2, Scaling::Block1x128},
                           {Element::E4M3, Scaling::MX},
                           {Element::E5M2, Scaling::MX},
                           {Element::E2M1, Scaling::MX},
                           {Element::E2M1, Scaling::NV},
                           {Element::E2M1, Scaling::NV}});
  if ((dice.oneIn(3) && free) || sweep.groups)
    form.grouping = drawn.grouping;
  if (dice.oneIn(5) && free)
    form.gate = drawn.gate;
  if (dice.oneIn(form.gate == GateLayout::None ? 10 : 2) && free)
    form.quantizedOutput = drawn.quantizedOutput;

  form.grouping = sweep.grouping.value_or(form.grouping);
  form.groups = sweep.groups.value_or(form.grouping == None ? 0 : drawn.groups);
  form.gate = sweep.gate.value_or(form.gate);
  form.quantizedOutput = sweep.quantizedOutput.value_or(form.quantizedOutput);
  return form;
}

static int64_t drawExtent(Dice &dice, int64_t limit) {
  switch (dice.between(0, 5)) {
  case 0:
    return dice.between(1, 20);
  case 1: // At the edge of a tile.
    return 64 * dice.between(1, limit / 64) + dice.between(-1, 1);
  default:
    return dice.between(1, limit);
  }
}

static void drawShape(const Sweep &sweep, int64_t index, Case &test) {
  Problem &problem = test.problem;
  Dice dice(test.seed, Dice::Shape);
  bool roomy = sweep.size == Sweep::Size::Mixed && dice.oneIn(3);
  int64_t m = drawExtent(dice, roomy ? 4000 : 400);
  int64_t n = drawExtent(dice, roomy ? 4000 : 400);
  int64_t k = dice.between(1, roomy || dice.oneIn(4) ? 2200 : 700);
  // Odd widths take another way out of the kernel, and are the rarer kind.
  if (!dice.oneIn(3))
    n = llvm::alignTo(n, 8);
  if (dice.oneIn(12))
    m = dice.oneIn(4) ? 0 : 1;
  if (sweep.size == Sweep::Size::Large) {
    // In turn A and D, then B, pass 2^32 bytes.
    bool tall = index % 2 == 0;
    int64_t length = (1 << 20) + dice.between(1, 4096);
    m = tall ? length : dice.between(100, 200);
    n = tall ? 2056 + dice.between(0, 1) : length;
    k = 4224 * 8 / elementBits((tall ? problem.a : problem.b).element);
  }
  if (int64_t groups = problem.groups) {
    // A stack is about as much work as a matrix or two.
    bool large = sweep.size == Sweep::Size::Large;
    bool cutsK = problem.grouping == Grouping::K;
    int64_t parts = large ? groups : (groups + 1) / 2;
    if ((cutsK || isStacked(problem, Argument::A)) && (!large || m > n))
      m = llvm::divideCeilSigned(m, parts);
    else if (large && n > m && problem.grouping != Grouping::Columns)
      n = llvm::divideCeilSigned(n, parts);
    if (groups > 8 && !large) {
      n = (n - 1) % (roomy ? 512 : 64) + 1;
      k = cutsK ? k : k % 256 + 1;
    }
    if (cutsK)
      k = llvm::alignTo(2 * k, groupKMultiple(problem));
  }
  int64_t sources = isGated(problem) ? 2 : 1;
  if (const auto &output = problem.quantizedOutput)
    n = llvm::alignTo(
        n, sources * std::max<int64_t>(scaleBlock(output->scaling).k, 32));
  else if (sources == 2)
    n = llvm::alignTo(n, 16);
  test.m = sweep.m.value_or(m);
  problem.n = sweep.n.value_or(n);
  problem.expectedM = dice.oneIn(4) ? 0 : test.m;

  // The least K at or above the draw that the pair allows.
  problem.k = sweep.k.value_or(llvm::alignTo(k, 16));
  while (!sweep.k && problem.k % 128 != 0 && !isLegal(sweep, problem))
    problem.k += 16;
  problem.varyingK =
      !sweep.simple && dice.oneIn(6) && sweep.k.value_or(0) % KRange::step == 0;
  if (problem.varyingK)
    problem.k = llvm::alignTo(problem.k, KRange::step);
  problem.varyingK = problem.varyingK && isLegal(sweep, problem);
}

/// Takes back the changes to `test` since `last`, unless they leave it legal.
static void settle(const Sweep &sweep, Case &test, Case &last) {
  if (isLegal(sweep, test.problem))
    last = test;
  else
    test = last;
}

static void drawOptions(const Sweep &sweep, Case &test) {
  constexpr DataType types[] = {DataType::BF16, DataType::F16, DataType::F32};
  Problem &problem = test.problem;
  Dice dice(test.seed, Dice::Options);
  Case last = test;
  problem.output = dice.among<DataType>(types);
  settle(sweep, test, last);
  if (dice.oneIn(3))
    problem.bias = dice.among<DataType>(types);
  settle(sweep, test, last);
  if (dice.oneIn(3)) {
    test.inPlace = dice.oneIn(2);
    problem.c = test.inPlace ? problem.output : dice.among<DataType>(types);
    test.beta = dice.among<float>({1, 1, -0.5F, 0.3F, 0});
  }
  settle(sweep, test, last);
  test.alpha = dice.among<float>({1, 1, 0.375F, -1.7F});
  problem.deviceAlpha = dice.oneIn(4);
  settle(sweep, test, last);
  bool fastAccum = dice.oneIn(3);
  for (Operand *operand : {&problem.a, &problem.b}) {
    if (dice.oneIn(2) && hasNarrowScales(*operand))
      operand->scaleLayout = ScaleLayout::Swizzled;
    settle(sweep, test, last);
    operand->globalScale = dice.oneIn(2) && operand->scaling == Scaling::NV;
    settle(sweep, test, last);
    if (dice.oneIn(6) && !isWide(*operand) && !isInteger(*operand))
      operand->order = Order::MNMajor;
    if (isInteger(*operand)) {
      operand->scaleType = dice.among<DataType>(types);
      operand->zeroPoints = dice.oneIn(2);
    }
    settle(sweep, test, last);
  }
  problem.a.globalPerRow = problem.a.globalScale && dice.oneIn(2);
  settle(sweep, test, last);
  if (dice.oneIn(4)) {
    using enum Activation;
    problem.activation = dice.among<Activation>({Relu, Gelu, GeluTanh, Silu});
    // Activations bend only near zero.
    test.alpha /= 16;
  }
  settle(sweep, test, last);
  if (dice.oneIn(6) && !test.inPlace) {
    problem.output = dice.among<DataType>({DataType::E4M3, DataType::E5M2});
    problem.resultScale = !dice.oneIn(3);
  }
  settle(sweep, test, last);
  problem.fastAccum = fastAccum;
  settle(sweep, test, last);
}

/// The options of a gate, of a quantised output, and of several weights as one.
static void drawFusion(const Sweep &sweep, Case &test) {
  Problem &problem = test.problem;
  Dice dice(test.seed, Dice::Fusion);
  Case last = test;
  problem.b.globalPerRow = dice.oneIn(2) && problem.b.globalScale;
  settle(sweep, test, last);
  if (Gate &gate = problem.gate; gate.layout != GateLayout::None) {
    using enum Activation;
    if (problem.activation == None)
      test.alpha /= 16;
    problem.activation =
        dice.among<Activation>({Silu, Silu, Silu, Gelu, GeluTanh, Relu, None});
    gate.limit = dice.among<float>({INFINITY, INFINITY, 7, 1.5F, 0.5F});
    gate.slope = dice.among<float>({1, 1, 1.702F, 0.5F});
    gate.offset = dice.among<float>({0, 0, 1, -0.25F});
    settle(sweep, test, last);
  }
  if (std::optional<Operand> &output = problem.quantizedOutput) {
    output->globalScale = dice.oneIn(2) && output->scaling == Scaling::NV;
    if (dice.oneIn(2) && hasNarrowScales(*output))
      output->scaleLayout = ScaleLayout::Swizzled;
    settle(sweep, test, last);
  }
}

/// Every tensor is often no better aligned than the API demands.
static void drawLayout(Case &test) {
  const Problem &problem = test.problem;
  Dice dice(test.seed, Dice::Layout);
  Dice stacks(test.seed, Dice::Stacks);
  auto draw = [&](int step) {
    Storage storage;
    storage.gap = step * stacks.among<int>({0, 0, 1, 7});
    storage.padding = step * dice.among<int>({0, 0, 1, 3});
    storage.offset = step * dice.among<int>({0, 0, 1, 5});
    return storage;
  };
  auto drawElements = [&](const Operand &operand, const Operand &other) {
    if (isWide(operand))
      return draw(tensorMapAlignment / 2);
    return draw(!isWide(other) && needsPadding(operand, other)
                    ? paddedMapAlignment
                    : tensorMapAlignment);
  };
  auto drawWords = [&](const Operand &operand, int bytesEach, int64_t k) {
    int perWord = 4 / bytesEach;
    int64_t columns = scaleShape(operand.scaling, 1, k).columns;
    return draw(columns % perWord ? 1 : perWord);
  };
  auto drawScales = [&](const Operand &operand, int64_t k) {
    if (operand.scaleLayout == ScaleLayout::Swizzled)
      return Storage{.offset = draw(tensorMapAlignment).offset};
    if (isWide(operand))
      return Storage();
    if (hasNarrowScales(operand) || isInteger(operand))
      return drawWords(operand, byteSize(scaleBlock(operand).type), k);
    Storage storage = draw(1);
    storage.columnMajor = dice.oneIn(2);
    return storage;
  };
  test.a = drawElements(problem.a, problem.b);
  test.b = drawElements(problem.b, problem.a);
  test.aScale = drawScales(problem.a, problem.k);
  test.bScale = drawScales(problem.b, problem.k);
  if (problem.b.zeroPoints)
    test.bZero = drawWords(problem.b, 1, problem.k);
  int perVector = tensorMapAlignment / byteSize(problem.output);
  int64_t columns = outputColumns(problem);
  test.d = draw(problem.quantizedOutput ? tensorMapAlignment
                : columns % perVector   ? 1
                                        : perVector);
  if (problem.bias)
    test.bias.offset = draw(1).offset;
  if (test.beta != 0 && !test.inPlace)
    test.c = draw(1);
  if (problem.quantizedOutput)
    test.dScale = drawScales(*problem.quantizedOutput, columns);

  // A stack of D's scales is dense.
  if (isStacked(problem, Argument::DScale))
    test.dScale = {.offset = test.dScale.offset};
  for (auto [argument, member] : storages)
    if (!isStacked(problem, argument))
      (test.*member).gap = 0;
  for (auto [argument, operand, storage] :
       {std::tuple{Argument::AScale, problem.a, &test.aScale},
        {Argument::BScale, problem.b, &test.bScale}})
    storage->shared = stacks.oneIn(8) && isStacked(problem, argument) &&
                      !isWide(operand) &&
                      operand.scaleLayout == ScaleLayout::Plain;
}

/// Completes a case that has its pair.
static Expected<Case> drawInForm(const Sweep &sweep, int64_t index, Case test,
                                 const Form &form) {
  Problem &problem = test.problem;
  problem.grouping = form.grouping;
  problem.groups = form.groups;
  problem.gate.layout = form.gate;
  problem.quantizedOutput = form.quantizedOutput;
  drawShape(sweep, index, test);
  SCALEMM_TRY(checkProblem(problem, sweep.target.arch).takeError());
  if (!sweep.simple) {
    drawOptions(sweep, test);
    drawFusion(sweep, test);
    drawLayout(test);
  } else if (form.gate != GateLayout::None) {
    problem.activation = Activation::Silu;
  }
  problem.gate.limit = sweep.gateLimit.value_or(problem.gate.limit);
  problem.gate.slope = sweep.gateSlope.value_or(problem.gate.slope);
  problem.gate.offset = sweep.gateOffset.value_or(problem.gate.offset);
  test.offsets = drawOffsets(test);
  if (problem.grouping == Grouping::Masked && problem.expectedM)
    problem.expectedM = extentInUse(test);

  // A schedule that is asked for may need a fixed K.
  if (problem.varyingK && sweep.schedule &&
      errorToBool(drawSchedule(sweep, test).takeError()))
    problem.varyingK = false;
  return test;
}

Expected<Case> drawCase(const Sweep &sweep, int64_t index) {
  Case paired;
  paired.seed = reference::mix(reference::mix(sweep.seed) + index);
  SCALEMM_TRY(drawPair(sweep, paired));
  // What was drawn gives way to the pair and to what is fixed, part by part.
  enum { NoQuantizing = 1, NoGate = 2, NoGroups = 4, Plainest = 7 };
  for (int dropped = 0;; ++dropped) {
    Form form = drawForm(sweep, paired.seed);
    if (dropped & NoQuantizing && !sweep.quantizedOutput)
      form.quantizedOutput.reset();
    if (dropped & NoGate && !sweep.gate)
      form.gate = GateLayout::None;
    if (dropped & NoGroups && !sweep.grouping && !sweep.groups) {
      form.grouping = Grouping::None;
      form.groups = 0;
    }
    Expected<Case> test = drawInForm(sweep, index, paired, form);
    if (dropped == Plainest)
      return test;
    if (!test)
      llvm::consumeError(test.takeError());
    else if (!sweep.schedule ||
             !errorToBool(drawSchedule(sweep, *test).takeError()))
      return test;
  }
}

Expected<Schedule> drawSchedule(const Sweep &sweep, const Case &test) {
  if (sweep.schedule)
    return selectSchedule(test.problem, sweep.target, *sweep.schedule);
  SCALEMM_ASSIGN(std::vector<Schedule> ranked,
                 rankSchedules(test.problem, sweep.target));
  // The best few are the ones that users get, so they come up more often.
  Dice dice(test.seed, Dice::Tiling);
  llvm::ArrayRef<Schedule> all = ranked;
  return dice.among(dice.oneIn(4) ? all.take_front(4) : all);
}

std::string toString(const Case &test) {
  std::string text = llvm::formatv("m={0} {1}", test.m, toString(test.problem));
  if (test.problem.varyingK)
    text += llvm::formatv(" at k={0}", test.problem.k);
  if (test.alpha != 1)
    text += llvm::formatv(" alpha={0:f3}", test.alpha);
  if (test.problem.c)
    text += llvm::formatv(" beta={0:f1}{1}", test.beta,
                          test.inPlace ? " in-place" : "");
  auto describe = [&](llvm::StringRef name, const Storage &storage) {
    if (storage != Storage())
      text += llvm::formatv(
          " {0}(pad {1}, offset {2}{3}{4}{5})", name, storage.padding,
          storage.offset, storage.columnMajor ? ", column-major" : "",
          storage.gap ? ", gap " + std::to_string(storage.gap) : "",
          storage.shared ? ", shared" : "");
  };
  for (auto [argument, member] : storages)
    describe(toString(argument), test.*member);
  if (!test.offsets.empty())
    text += " offsets=" + describeOffsets(test.offsets);
  return text;
}

} // namespace scalemm
