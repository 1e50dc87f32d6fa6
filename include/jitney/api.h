#pragma once

/// Marks what the shared library exports. Everything else, LLVM included, stays hidden.
#define JITNEY_API __attribute__((visibility("default")))
