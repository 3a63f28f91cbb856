"""The elementwise functions. Every public name here is one of `warpfuse`'s.

A row gives the name, the number of operands, and the rules for floats, signed integers, unsigned
integers and bools, as `rules.Function` describes.
"""

from math import inf as _inf

from warpfuse.tracing import formulas as _formulas
from warpfuse.tracing.formulas import identity as _identity
from warpfuse.tracing.rules import Function as _Row
from warpfuse.tracing.rules import comparison as _comparison
from warpfuse.tracing.rules import of_truth as _of_truth

# Rounding
ceil = _Row("ceil", 1, "math.ceil", _identity)
floor = _Row("floor", 1, "math.floor", _identity)
trunc = _Row("trunc", 1, "math.trunc", _identity)
round = _Row("round", 1, "math.roundeven", _identity)

# Arithmetic
add = _Row("add", 2, "arith.addf", "arith.addi", bools="arith.ori")
subtract = _Row("subtract", 2, "arith.subf", "arith.subi")
multiply = _Row("multiply", 2, "arith.mulf", "arith.muli", bools="arith.andi")
divide = _Row("divide", 2, "arith.divf")
floor_divide = _Row(
    "floor_divide", 2, _formulas.floor_divide_floats, _formulas.floor_divide_integers, "arith.divui"
)
trunc_divide = _Row("trunc_divide", 2, lambda x, y: trunc(x / y), "arith.divsi", "arith.divui")
remainder = _Row("remainder", 2, _formulas.remainder, _formulas.remainder, "arith.remui")
fmod = _Row("fmod", 2, "arith.remf", "arith.remsi", "arith.remui")
negative = _Row("negative", 1, "arith.negf", lambda x: 0 - x)
positive = _Row("positive", 1, _identity, _identity)
abs = _Row("abs", 1, "math.absf", "math.absi", _identity, _identity)
square = _Row("square", 1, lambda x: x * x, lambda x: x * x)
reciprocal = _Row("reciprocal", 1, lambda x: 1 / x)
copysign = _Row("copysign", 2, "math.copysign")
maximum = _Row("maximum", 2, "arith.maximumf", "arith.maxsi", "arith.maxui", "arith.ori")
minimum = _Row("minimum", 2, "arith.minimumf", "arith.minsi", "arith.minui", "arith.andi")
fmax = _Row("fmax", 2, "arith.maxnumf", maximum, bools=maximum)
fmin = _Row("fmin", 2, "arith.minnumf", minimum, bools=minimum)
sign = _Row("sign", 1, _formulas.sign, _formulas.sign, lambda x: minimum(x, 1), _identity)
real = _Row("real", 1, _identity, _identity)
conj = _Row("conj", 1, _identity, _identity)

# Roots, exponentials and logarithms
sqrt = _Row("sqrt", 1, "math.sqrt")
rsqrt = _Row("rsqrt", 1, "math.rsqrt")
cbrt = _Row("cbrt", 1, "math.cbrt")
hypot = _Row("hypot", 2, _formulas.hypot)
exp = _Row("exp", 1, "math.exp")
exp2 = _Row("exp2", 1, "math.exp2")
expm1 = _Row("expm1", 1, "math.expm1")
log = _Row("log", 1, "math.log")
log2 = _Row("log2", 1, "math.log2")
log10 = _Row("log10", 1, "math.log10")
log1p = _Row("log1p", 1, "math.log1p")
logaddexp = _Row("logaddexp", 2, _formulas.logaddexp)
erf = _Row("erf", 1, "math.erf")
erfc = _Row("erfc", 1, "math.erfc")

# Trigonometric and hyperbolic
sin = _Row("sin", 1, "math.sin")
cos = _Row("cos", 1, "math.cos")
tan = _Row("tan", 1, "math.tan")
asin = _Row("asin", 1, "math.asin")
acos = _Row("acos", 1, "math.acos")
atan = _Row("atan", 1, "math.atan")
atan2 = _Row("atan2", 2, "math.atan2")
sinh = _Row("sinh", 1, "math.sinh")
cosh = _Row("cosh", 1, "math.cosh")
tanh = _Row("tanh", 1, "math.tanh")
asinh = _Row("asinh", 1, "math.asinh")
acosh = _Row("acosh", 1, "math.acosh")
atanh = _Row("atanh", 1, "math.atanh")

# Activations
relu = _Row("relu", 1, lambda x: maximum(x, 0), lambda x: maximum(x, 0))
sigmoid = _Row("sigmoid", 1, lambda x: 1 / (1 + exp(-x)))
silu = _Row("silu", 1, lambda x: x * sigmoid(x))

# Comparisons and classes of numbers
equal = _comparison("equal", "oeq", "eq", "eq")
not_equal = _comparison("not_equal", "une", "ne", "ne")
less = _comparison("less", "olt", "slt", "ult")
less_equal = _comparison("less_equal", "ole", "sle", "ule")
greater = _comparison("greater", "ogt", "sgt", "ugt")
greater_equal = _comparison("greater_equal", "oge", "sge", "uge")
isnan = _Row("isnan", 1, lambda x: x != x)
isinf = _Row("isinf", 1, lambda x: abs(x) == _inf)
isfinite = _Row("isfinite", 1, lambda x: abs(x) < _inf)
signbit = _Row("signbit", 1, _formulas.signbit)

# Logic and bits
logical_and = _of_truth("logical_and", 2, lambda x, y: x & y)
logical_or = _of_truth("logical_or", 2, lambda x, y: x | y)
logical_xor = _of_truth("logical_xor", 2, lambda x, y: x ^ y)
logical_not = _of_truth("logical_not", 1, lambda x: ~x)
bitwise_and = _Row("bitwise_and", 2, signed="arith.andi", bools="arith.andi")
bitwise_or = _Row("bitwise_or", 2, signed="arith.ori", bools="arith.ori")
bitwise_xor = _Row("bitwise_xor", 2, signed="arith.xori", bools="arith.xori")
bitwise_invert = _Row("bitwise_invert", 1, signed=_formulas.invert, bools=_formulas.invert)
bitwise_left_shift = _Row("bitwise_left_shift", 2, signed=_formulas.shift_left)
bitwise_right_shift = _Row("bitwise_right_shift", 2, signed=_formulas.shift_right)
