// What tuning needs to know of an operation, whatever its kind.
#pragma once

#include <string>
#include <vector>

#include "description.h"

namespace wb {

std::string name_of(Arithmetic arithmetic);

// The text that two operations have in common exactly when one plan serves both.
std::string shape_of(const Operation& operation);

// A tensor in the arena. If it has gaps, its elements lie in rows of `width`, which start `pitch` apart.
struct Region {
  size_t offset;
  int count;
  Type type;
  int width = 1, pitch = 1;

  __host__ __device__ int place_of(int index) const { return index / width * pitch + index % width; }
  // From its first element to its last.
  int extent() const { return place_of(count - 1) + 1; }
  size_t bytes() const { return size_t(extent()) * bytes_of(type); }
};

struct Footprint {
  std::vector<Region> inputs;
  Region output;
  int terms;  // The multiplications that one output takes when it is computed alone.
};

Footprint footprint_of(const Operation& operation);

}  // namespace wb
