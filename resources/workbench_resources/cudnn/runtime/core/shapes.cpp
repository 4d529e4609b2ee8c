#include "core/shapes.h"

#include <sstream>

namespace wb {
namespace {

const char* const kTypes[] = {"uint8", "fp16", "bf16", "fp32", "fp64", "fp8"};

std::ostream& operator<<(std::ostream& text, Pair pair) { return text << pair.h << "x" << pair.w; }

std::ostream& operator<<(std::ostream& text, const Matrices& x) {
  return text << x.next_matrix << "," << x.next_row << "," << x.next_column;
}

std::ostream& operator<<(std::ostream& text, const Heads& x) {
  return text << x.next_batch << "," << x.next_head << "," << x.next_row;
}

std::ostream& operator<<(std::ostream& text, const Convolution& layer) {
  text << layer.batch << "x" << layer.input << "x" << layer.channels << " to " << layer.filters << " kernel "
       << layer.kernel << " stride " << layer.stride << " padding " << layer.padding << " dilation "
       << layer.dilation << " groups " << layer.groups;
  if (layer.residual != kNone) {
    text << (layer.is_in_place() ? " onto residual" : " residual");
    if (layer.is_quantized()) text << " " << kTypes[static_cast<int>(layer.requantization.residual_type)];
  }
  if (layer.shortcut) text << " (" << shape_of(*layer.shortcut) << ")";
  if (layer.is_quantized()) text << " giving " << kTypes[static_cast<int>(layer.y_type())];
  if (!layer.is_packed())
    text << " pitches " << layer.x_pitch() << "," << layer.residual_pitch() << "," << layer.y_pitch();
  return layer.activation.is_none() ? text : text << " " << layer.activation.name;
}

std::ostream& operator<<(std::ostream& text, const Product& layer) {
  return text << "product " << layer.batch << "x" << layer.rows << "x" << layer.depth << " to "
              << layer.columns << " strides " << layer.a << " " << layer.b;
}

std::ostream& operator<<(std::ostream& text, const Attention& layer) {
  text << "attention " << layer.batch << "x" << layer.heads << "x" << layer.queries << "x" << layer.depth
       << " keys " << layer.keys << " strides " << layer.q << " " << layer.k << " " << layer.v << " "
       << layer.y;
  if (layer.y_type() != layer.type()) text << " giving " << kTypes[static_cast<int>(layer.y_type())];
  return layer.mask.offset == kNone ? text : text << " mask " << layer.mask;
}

std::ostream& operator<<(std::ostream& text, const Recurrence& layer) {
  return text << (layer.cell == Recurrence::lstm ? "lstm " : "gru ") << layer.steps << "x" << layer.batch
              << "x" << layer.directions << "x" << layer.size;
}

std::ostream& operator<<(std::ostream& text, const SqueezeExcite& layer) {
  return text << "squeeze-excite " << layer.batch << "x" << layer.pixels << "x" << layer.channels
              << " through " << layer.hidden << (layer.x == layer.y ? " in place" : "");
}

std::ostream& operator<<(std::ostream& text, const Stem& stem) {
  return text << stem.layer << " pooled to " << stem.pooled << " padding " << stem.pool_padding;
}

Footprint footprint(const Stem& stem) {
  const Convolution& layer = stem.layer;
  return {{{layer.x, layer.inputs(), layer.type()}}, {layer.y, stem.outputs(), layer.type()}, 9 * layer.terms()};
}

Footprint footprint(const Convolution& layer) {
  const auto input = [](const Convolution& of) {
    return Region{of.x, of.inputs(), of.type(), of.channels, of.x_pitch()};
  };
  Footprint found{{input(layer)},
                  {layer.y, layer.outputs(), layer.y_type(), layer.filters, layer.y_pitch()},
                  layer.terms()};
  if (layer.shortcut) {
    found.inputs.push_back(input(*layer.shortcut));
  } else if (layer.residual != kNone) {
    const Type type = layer.is_quantized() ? layer.requantization.residual_type : layer.type();
    found.inputs.push_back({layer.residual, layer.outputs(), type, layer.filters, layer.residual_pitch()});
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
  const auto region = [&](const Heads& x, int batch, int rows, int columns, Type type) {
    return Region{x.offset, x.start(batch - 1, layer.heads - 1) + (rows - 1) * x.next_row + columns, type};
  };
  const auto own = [&](const Heads& x, int rows) {
    return region(x, layer.batch, rows, layer.depth, layer.type());
  };
  Footprint found{{own(layer.q, layer.queries), own(layer.k, layer.keys), own(layer.v, layer.keys)},
                  region(layer.y, layer.batch, layer.queries, layer.depth, layer.y_type()),
                  layer.keys * layer.depth};
  if (layer.mask.offset != kNone && !layer.has_constant_mask) {
    const int masks = layer.mask_period ? layer.mask_period : layer.batch;
    found.inputs.push_back(region(layer.mask, masks, layer.queries, (layer.keys + 15) / 16 * 16, Type::fp32));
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

Footprint footprint(const SqueezeExcite& layer) {
  const int count = layer.batch * layer.pixels * layer.channels;
  return {{{layer.x, count, layer.type()}}, {layer.y, count, layer.type()}, layer.hidden};
}

template <class Action>
auto visit(const Operation& operation, const Action& action) {
  if (const auto* layer = operation.as<Convolution>()) return action(*layer);
  if (const auto* layer = operation.as<Product>()) return action(*layer);
  if (const auto* layer = operation.as<Recurrence>()) return action(*layer);
  if (const auto* layer = operation.as<SqueezeExcite>()) return action(*layer);
  if (const auto* layer = operation.as<Stem>()) return action(*layer);
  return action(static_cast<const Attention&>(operation));
}

}  // namespace

std::string name_of(Arithmetic arithmetic) {
  static const char* const names[] = {"int8", "fp16", "bf16", "fp32", "fp64", "fp8", "tf32"};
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
