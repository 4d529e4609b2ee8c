// What tuning needs to know of an operation, whatever its kind.
#pragma once

#include <string>
#include <vector>

#include "description.h"

namespace wb {

std::string name_of(Arithmetic arithmetic);

// The text that two operations have in common exactly when one plan serves both.
std::string shape_of(const Operation& operation);

// A stretch of the arena.
struct Region {
  size_t offset;
  int count;
  Type type;

  size_t bytes() const { return size_t(count) * bytes_of(type); }
};

struct Footprint {
  std::vector<Region> inputs;
  Region output;
  int terms;  // The multiplications that one output takes when it is computed alone.
};

Footprint footprint_of(const Operation& operation);

}  // namespace wb
