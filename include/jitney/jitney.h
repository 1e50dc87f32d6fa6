#pragma once

#include "jitney/cache.h"
#include "jitney/derive.h"
#include "jitney/error.h"
#include "jitney/graph.h"
#include "jitney/load.h"
#include "jitney/ops.h"
#include "jitney/prepare.h"
#include "jitney/profile.h"
#include "jitney/targets.h"
#include "jitney/trace.h"
