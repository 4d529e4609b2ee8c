"""What the targets that generate source code share: expressions, fusion, the arena and the weights file."""
