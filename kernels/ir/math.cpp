#include "kernels/ir/math.h"

#include <cmath>
#include <limits>
#include <numbers>
#include <span>

// The coefficients are minimax fits in relative error, lowest degree first.
namespace jitney::kernels {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
constexpr double ln2_high = 0.693359375;
constexpr double ln2_low = std::numbers::ln2 - ln2_high;

Reg polynomial(Reg x, std::span<const double> coefficients, double scale = 1) {
  Reg sum = x.builder->number(x.type(), scale * coefficients.back());
  for (size_t i = coefficients.size() - 1; i-- > 0;) sum = mul_add(sum, x, scale * coefficients[i]);
  return sum;
}

/// x P(x^2) / Q(x^2), for a function that has levelled off at 1 by `limit`. From there on the quotient is
/// held, so the product grows past 1 and the clamp gives exactly 1.
Reg saturating_odd(Reg x, double limit, std::span<const double> above, std::span<const double> below) {
  const Reg square = at_most(x * x, limit * limit);
  const Reg dividend = x * polynomial(square, above);
  const Reg divisor = polynomial(square, below);
  // A GPU's exact division takes a dozen instructions and a branch. This divisor is at least 1, and small.
  const Reg quotient = x.builder->target().is_gpu
                           ? dividend * x.builder->call("fast_reciprocal", divisor.type(), {divisor})
                           : dividend / divisor;
  return at_least(at_most(quotient, 1.0), -1.0);
}

/// sin(x + shift * pi). Range reduction in f64 keeps the precision of the remainder, however near 0 that is.
Reg shifted_sine(Reg x, double shift) {
  // sin(r) / r as a function of r^2, on |r| <= pi / 2.
  static constexpr double near_zero[] = {1.0, -1.666665954e-01, 8.333066083e-03, -1.980959011e-04,
                                         2.605750657e-06};
  // The first part has so few bits that its product with the half turns is exact.
  constexpr double pi_high = 0x1.921fb5p1;
  constexpr double pi_low = 3.178650954705639338e-8;
  // Adding it leaves the nearest integer in the low bits.
  constexpr double rounder = 0x1.8p52;
  Builder& b = *x.builder;
  const Reg wide = b.convert(x, f64);
  const Reg rounded = mul_add(wide, std::numbers::inv_pi, shift) + rounder;
  const Reg half_turns = (rounded - rounder) - shift;
  const Reg r = b.convert(mul_add(half_turns, -pi_low, mul_add(half_turns, -pi_high, wide)), f32);
  const Reg sign = b.convert(b.bitcast(rounded, i64), i32) << 31;
  const Reg sine = at_least(at_most(r * polynomial(r * r, near_zero), 1.0), -1.0);
  return b.bitcast(b.bitcast(sine, i32) ^ sign, f32);
}

/// exp(x) * 2^lift, where that is at least the smallest normal number. Just above it, it gives 0.
Reg scaled_exp(Reg x, const Arg& lift) {
  // exp(r) on |r| <= ln 2 / 2.
  static constexpr double near_zero[] = {
      1.0, 9.999999464e-01, 4.999937603e-01, 1.666693535e-01, 4.187526323e-02, 8.333321019e-03};
  // Adding 1.5 * 2^23 leaves the nearest integer n in the low bits; the 126 makes them the exponent field
  // of 2^(n-1), which unlike that of 2^n cannot overflow before the result does.
  constexpr double rounder = 12582912.0 + 126;
  Builder& b = *x.builder;
  const Reg rounded = mul_add(x, std::numbers::log2e, rounder);
  const Reg n = rounded - rounder;
  const Reg r = mul_add(n, -ln2_low, mul_add(n, -ln2_high, x));
  return polynomial(r, near_zero, 2) * b.bitcast((b.bitcast(rounded, i32) + lift) << 23, f32);
}

}  // namespace

Reg sin_f32(Reg x) { return shifted_sine(x, 0); }
Reg cos_f32(Reg x) { return shifted_sine(x, 0.5); }

Reg exp_f32(Reg x) {
  // Below this the result rounds to 0. A factor of 0 gets there without an underflow, which is slow on x86.
  constexpr double lowest = -104;
  constexpr int lift = 64;
  Builder& b = *x.builder;
  x = at_least(at_most(x, 89.0), lowest);
  const Reg is_small = x < -80.0;
  const Reg lifted = scaled_exp(x, select(is_small, b.bits({i32}, lift), 0));
  return lifted * select(is_small, select(x > lowest, b.number({f32}, std::ldexp(1.0, -lift)), 0.0), 1.0);
}

Reg flushing_exp_f32(Reg x) { return scaled_exp(at_least(at_most(x, 89.0), -87.3), 0); }

Reg log_f32(Reg x) {
  // log(m) / s for s = (m - 1) / (m + 1), as a function of s^2, on sqrt(1/2) <= m < sqrt(2).
  static constexpr double near_one[] = {2.0, 6.666681607e-01, 3.997478042e-01, 2.992605886e-01};
  constexpr int64_t bits_of_root_half = 0x3f3504f3;
  Builder& b = *x.builder;
  const Reg denormal = x < double{std::numeric_limits<float>::min()};
  const Reg bits = b.bitcast(select(denormal, x * 0x1p23, x), i32);
  const Reg exponent = (bits - bits_of_root_half) >> 23;
  const Reg m = b.bitcast(bits - (exponent << 23), f32);
  const Reg e = b.convert(select(denormal, exponent - 23, exponent), f32);
  const Reg s = (m - 1.0) / (m + 1.0);
  const Reg finite = mul_add(e, ln2_high, mul_add(e, ln2_low, s * polynomial(s * s, near_one)));
  const Reg special =
      select(equal(x, 0.0), -infinity, select(x < 0.0, std::numeric_limits<double>::quiet_NaN(), x));
  return select((x > 0.0) & (x < infinity), finite, special);
}

Reg tanh_f32(Reg x) {
  static constexpr double above[] = {9.999999790e-01, 1.337971991e-01, 3.494036848e-03, 2.058351677e-05,
                                     1.331911701e-08};
  static constexpr double below[] = {1.0, 4.671303516e-01, 2.587108204e-02, 3.283096489e-04, 7.762038769e-07};
  return saturating_odd(x, 9.02, above, below);
}

Reg erf_f32(Reg x) {
  static constexpr double above[] = {1.128379146e+00, 1.904068963e-01, 5.274878602e-02,
                                     3.765636996e-03, 2.848834519e-04, 2.050087602e-06};
  static constexpr double below[] = {
      1.0, 5.020764592e-01, 1.141092948e-01, 1.496925656e-02, 1.162540881e-03, 3.809175632e-05};
  return saturating_odd(x, 3.92, above, below);
}

}  // namespace jitney::kernels
