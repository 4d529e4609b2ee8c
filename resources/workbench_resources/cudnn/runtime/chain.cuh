#include "kernels/chain.cuh"
