#include "kernels/cuda/overlap.h"

#include <algorithm>

namespace jitney::kernels::cuda {

Regs start_loads(Builder& b, const Expression& expression, const Point& point, Regs known,
                 const Constants* early) {
  TermWriter writer(b, expression, point, std::move(known));
  for (int index = 0; index < std::ssize(expression.terms); ++index) {
    const Term& term = expression.terms[index];
    const bool is_plain = term.kind == TermKind::load && term.args[0] < 0 && term.args[1] < 0;
    if (is_plain && (early == nullptr || early->include(term.access))) writer.value(index);
  }
  return writer.known();
}

int count_loads(const Expression& expression) {
  return static_cast<int>(std::ranges::count(expression.terms, TermKind::load, &Term::kind));
}

}  // namespace jitney::kernels::cuda
