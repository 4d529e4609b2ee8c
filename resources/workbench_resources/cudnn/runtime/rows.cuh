#include "kernels/norm.cuh"
