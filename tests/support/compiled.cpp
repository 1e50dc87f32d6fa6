#include "tests/support/compiled.h"

// Apart from the tests, where this namespace would hide GoogleTest's.
#include "jitney/testing.h"

namespace jitney::test {

Tensor noise(const Shape& shape, uint32_t seed, DType dtype) {
  return testing::random_normal({dtype, shape}, seed);
}

}  // namespace jitney::test
