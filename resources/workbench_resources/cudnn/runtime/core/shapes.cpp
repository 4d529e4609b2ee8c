#include "core/shapes.h"

#include <sstream>

namespace wb {
namespace {

const char* const kTypes[] = {"uint8", "fp16", "bf16", "fp32", "fp64"};

std::ostream& operator<<(std::ostream& text, Pair pair) { return text << pair.h << "x" << pair.w; }

std::ostream& operator<<(std::ostream& text, const Matrices& x) {
  return text << x.next_matrix << "," << x.next_row << "," << x.next_column;
}

std::ostream& operator<<(std::ostream& text, const Heads& x) {
  return text << x.next_batch << "," << x.next_head << "," << x.next_row;
}

std::ostream& operator<<(std::ostream& text, const Convolution& layer) {
  static const char* const activations[] = {"",           " relu", " relu6",     " gelu",
                                            " gelu_tanh", " silu", " hard_swish"};
  const bool is_int8 = layer.arithmetic == Arithmetic::int8;
  text << layer.batch << "x" << layer.input << "x" << layer.channels << " to " << layer.filters << " kernel "
       << layer.kernel << " stride " << layer.stride << " padding " << layer.padding << " dilation "
       << layer.dilation << " groups " << layer.groups;
  if (layer.residual != kNone) {
    text << (layer.is_in_place() ? " onto residual" : " residual");
    if (is_int8) text << " " << kTypes[static_cast<int>(layer.requantization.residual_type)];
  }
  if (layer.shortcut) text << " (" << shape_of(*layer.shortcut) << ")";
  if (is_int8) text << " giving " << kTypes[static_cast<int>(layer.y_type())];
  return text << activations[static_cast<int>(layer.activation)];
}

std::ostream& operator<<(std::ostream& text, const Product& layer) {
  return text << "product " << layer.batch << "x" << layer.rows << "x" << layer.depth << " to "
              << layer.columns << " strides " << layer.a << " " << layer.b;
}

std::ostream& operator<<(std::ostream& text, const Attention& layer) {
  text << "attention " << layer.batch << "x" << layer.heads << "x" << layer.queries << "x" << layer.depth
       << " keys " << layer.keys << " strides " << layer.q << " " << layer.k << " " << layer.v << " "
       << layer.y;
  return layer.mask.offset == kNone ? text : text << " mask " << layer.mask;
}

std::ostream& operator<<(std::ostream& text, const Recurrence& layer) {
  return text << (layer.cell == Recurrence::lstm ? "lstm " : "gru ") << layer.steps << "x" << layer.batch
              << "x" << layer.directions << "x" << layer.size;
}

Footprint footprint(const Convolution& layer) {
  Footprint found{
      {{layer.x, layer.inputs(), layer.type()}}, {layer.y, layer.outputs(), layer.y_type()}, layer.terms()};
  if (layer.shortcut) {
    found.inputs.push_back({layer.shortcut->x, layer.shortcut->inputs(), layer.shortcut->type()});
  } else if (layer.residual != kNone) {
    const bool is_int8 = layer.arithmetic == Arithmetic::int8;
    found.inputs.push_back(
        {layer.residual, layer.outputs(), is_int8 ? layer.requantization.residual_type : layer.type()});
  }
  return found;
}

Footprint footprint(const Product& layer) {
  const auto region = [&](const Matrices& x, int rows, int columns) {
    const int last =
        (layer.batch - 1) * x.next_matrix + (rows - 1) * x.next_row + (columns - 1) * x.next_column;
    return Region{x.offset, last + 1, layer.type()};
  };
  return {{region(layer.a, layer.rows, layer.depth), region(layer.b, layer.depth, layer.columns)},
          {layer.y, layer.batch * layer.rows * layer.columns, layer.type()},
          layer.depth};
}

Footprint footprint(const Attention& layer) {
  const auto region = [&](const Heads& x, int rows, int columns, Type type) {
    return Region{x.offset, x.start(layer.batch - 1, layer.heads - 1) + (rows - 1) * x.next_row + columns,
                  type};
  };
  const auto own = [&](const Heads& x, int rows) { return region(x, rows, layer.depth, layer.type()); };
  Footprint found{{own(layer.q, layer.queries), own(layer.k, layer.keys), own(layer.v, layer.keys)},
                  own(layer.y, layer.queries),
                  layer.keys * layer.depth};
  if (layer.mask.offset != kNone) {
    found.inputs.push_back(region(layer.mask, layer.queries, layer.keys, Type::fp32));
  }
  return found;
}

Footprint footprint(const Recurrence& layer) {
  Footprint found{{{layer.x, layer.steps * layer.states() * layer.gates(), layer.type()}},
                  {layer.y, (layer.steps + layer.gives_memory) * layer.states(), layer.type()},
                  layer.gates() * layer.size};
  for (const size_t state : {layer.first_hidden, layer.first_memory}) {
    if (state != kNone) found.inputs.push_back({state, layer.states(), layer.type()});
  }
  return found;
}

template <class Action>
auto visit(const Operation& operation, const Action& action) {
  if (const auto* layer = operation.as<Convolution>()) return action(*layer);
  if (const auto* layer = operation.as<Product>()) return action(*layer);
  if (const auto* layer = operation.as<Recurrence>()) return action(*layer);
  return action(static_cast<const Attention&>(operation));
}

}  // namespace

std::string name_of(Arithmetic arithmetic) {
  static const char* const names[] = {"int8", "fp16", "bf16", "fp32", "fp64", "tf32"};
  return names[static_cast<int>(arithmetic)];
}

std::string shape_of(const Operation& operation) {
  return visit(operation, [](const auto& layer) {
    std::ostringstream text;
    text.imbue(std::locale::classic());
    text << name_of(layer.arithmetic) << " " << layer;
    return text.str();
  });
}

Footprint footprint_of(const Operation& operation) {
  return visit(operation, [](const auto& layer) { return footprint(layer); });
}

}  // namespace wb
