#pragma once

// The operations of traced functions. They follow NumPy: operands broadcast, and negative axes count from
// the end. Element types are never promoted: operands of two types are an error, and a plain number takes the
// type of the values beside it. A wrong argument throws `invalid_input`.

#include "jitney/ops/control.h"
#include "jitney/ops/elementwise.h"
#include "jitney/ops/image.h"
#include "jitney/ops/layers.h"
#include "jitney/ops/reduce.h"
#include "jitney/ops/selection.h"
#include "jitney/ops/shaping.h"
