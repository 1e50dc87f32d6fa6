#pragma once

#include <cstdint>
#include <vector>

namespace jitney::runtime {

/// Gaussian elimination with partial pivoting, in place.
double determinant(std::vector<double>& matrix, int64_t size);

}  // namespace jitney::runtime
