; IEEE 754 arithmetic on integers, rounding to nearest with ties to even.
;
; A float travels as its bits in an i128. %m and %e are the widths of its stored fraction and of its
; exponent. Unpacked, a finite float is (-1)^negative * significand * 2^exponent. Routines with no
; %m and %e work on binary128. Every NaN that comes out is the default quiet one.

declare i256 @llvm.ctlz.i256(i256, i1)
declare i32 @llvm.smax.i32(i32, i32)
declare i32 @llvm.smin.i32(i32, i32)
declare i256 @llvm.umin.i256(i256, i256)

; value * 2^by, for `by` from -255 to 255.
define internal i256 @scale(i256 %value, i32 %by) alwaysinline {
  %minus = sub i32 0, %by
  %up = call i32 @llvm.smax.i32(i32 %by, i32 0)
  %down = call i32 @llvm.smax.i32(i32 %minus, i32 0)
  %up.wide = zext i32 %up to i256
  %down.wide = zext i32 %down to i256
  %raised = shl i256 %value, %up.wide
  %result = lshr i256 %raised, %down.wide
  ret i256 %result
}

define internal i32 @width(i256 %value) alwaysinline {
  %zeros.wide = call i256 @llvm.ctlz.i256(i256 %value, i1 false)
  %zeros = trunc i256 %zeros.wide to i32
  %width = sub i32 256, %zeros
  ret i32 %width
}

define internal i128 @bit(i32 %position) alwaysinline {
  %wide = zext i32 %position to i128
  %bit = shl i128 1, %wide
  ret i128 %bit
}

define internal i128 @signed(i1 %negative, i128 %magnitude, i32 %m, i32 %e) alwaysinline {
  %position = add i32 %m, %e
  %bit = call i128 @bit(i32 %position)
  %sign = select i1 %negative, i128 %bit, i128 0
  %bits = or i128 %magnitude, %sign
  ret i128 %bits
}

define internal i128 @infinity(i1 %negative, i32 %m, i32 %e) alwaysinline {
  %sign = call i128 @signed(i1 true, i128 0, i32 %m, i32 %e)
  %unit = call i128 @bit(i32 %m)
  %magnitude = sub i128 %sign, %unit
  %bits = call i128 @signed(i1 %negative, i128 %magnitude, i32 %m, i32 %e)
  ret i128 %bits
}

define internal i128 @nan(i32 %m, i32 %e) alwaysinline {
  %infinity = call i128 @infinity(i1 false, i32 %m, i32 %e)
  %position = sub i32 %m, 1
  %quiet = call i128 @bit(i32 %position)
  %bits = or i128 %infinity, %quiet
  ret i128 %bits
}

; The exponent of the smallest subnormal number.
define internal i32 @least_exponent(i32 %m, i32 %e) alwaysinline {
  %position = sub i32 %e, 1
  %half = shl i32 1, %position
  %normal = sub i32 2, %half
  %least = sub i32 %normal, %m
  ret i32 %least
}

define internal i128 @magnitude(i128 %bits, i32 %m, i32 %e) alwaysinline {
  %sign = call i128 @signed(i1 true, i128 0, i32 %m, i32 %e)
  %mask = sub i128 %sign, 1
  %magnitude = and i128 %bits, %mask
  ret i128 %magnitude
}

define internal i1 @is_negative(i128 %bits, i32 %m, i32 %e) alwaysinline {
  %magnitude = call i128 @magnitude(i128 %bits, i32 %m, i32 %e)
  %is = icmp ne i128 %bits, %magnitude
  ret i1 %is
}

; 1 for zero, 2 for any other finite number, 4 for an infinity and 8 for a NaN.
define internal i32 @class(i128 %bits, i32 %m, i32 %e) alwaysinline {
  %magnitude = call i128 @magnitude(i128 %bits, i32 %m, i32 %e)
  %infinity = call i128 @infinity(i1 false, i32 %m, i32 %e)
  %is.zero = icmp eq i128 %magnitude, 0
  %is.finite = icmp ult i128 %magnitude, %infinity
  %is.nan = icmp ugt i128 %magnitude, %infinity
  %finite = select i1 %is.zero, i32 1, i32 2
  %special = select i1 %is.nan, i32 8, i32 4
  %class = select i1 %is.finite, i32 %finite, i32 %special
  ret i32 %class
}

; How many doublings of the unit in the last place lie between the subnormal numbers and this one.
define internal i32 @steps(i128 %bits, i32 %m, i32 %e) alwaysinline {
  %magnitude = call i128 @magnitude(i128 %bits, i32 %m, i32 %e)
  %m.wide = zext i32 %m to i128
  %field.wide = lshr i128 %magnitude, %m.wide
  %field = trunc i128 %field.wide to i32
  %less = sub i32 %field, 1
  %steps = call i32 @llvm.smax.i32(i32 %less, i32 0)
  ret i32 %steps
}

define internal i32 @exponent(i128 %bits, i32 %m, i32 %e) alwaysinline {
  %steps = call i32 @steps(i128 %bits, i32 %m, i32 %e)
  %least = call i32 @least_exponent(i32 %m, i32 %e)
  %exponent = add i32 %least, %steps
  ret i32 %exponent
}

define internal i256 @significand(i128 %bits, i32 %m, i32 %e) alwaysinline {
  %magnitude = call i128 @magnitude(i128 %bits, i32 %m, i32 %e)
  %steps = call i32 @steps(i128 %bits, i32 %m, i32 %e)
  %steps.wide = zext i32 %steps to i128
  %m.wide = zext i32 %m to i128
  %field = shl i128 %steps.wide, %m.wide
  %narrow = sub i128 %magnitude, %field
  %significand = zext i128 %narrow to i256
  ret i256 %significand
}

; value / 2^by as an integer, for a value below 2^254 and a `by` of at least 1. The modes are:
; 0 towards zero, 1 away from zero, 3 to nearest with ties away, 4 to nearest with ties to even.
define internal i256 @shift_rounding(i256 %value, i32 %by, i32 %mode) alwaysinline {
  %bounded = call i32 @llvm.smin.i32(i32 %by, i32 255)
  %count = zext i32 %bounded to i256
  %unit = shl i256 1, %count
  %half = lshr i256 %unit, 1
  %mask = sub i256 %unit, 1
  %kept = lshr i256 %value, %count
  %odd = and i256 %kept, 1
  %even.low = sub i256 %half, 1
  %even = add i256 %even.low, %odd
  %is.away = icmp eq i32 %mode, 1
  %is.ties.away = icmp eq i32 %mode, 3
  %is.even = icmp eq i32 %mode, 4
  %bias.1 = select i1 %is.away, i256 %mask, i256 0
  %bias.2 = select i1 %is.ties.away, i256 %half, i256 %bias.1
  %bias = select i1 %is.even, i256 %even, i256 %bias.2
  %biased = add i256 %value, %bias
  %rounded = lshr i256 %biased, %count
  ret i256 %rounded
}

; Rounds a significand below 2^254 into a float.
define internal i128 @pack(i1 %negative, i32 %exponent, i256 %significand, i32 %m, i32 %e) {
entry:
  %is.zero = icmp eq i256 %significand, 0
  br i1 %is.zero, label %done, label %place
place:
  %width = call i32 @width(i256 %significand)
  %least = call i32 @least_exponent(i32 %m, i32 %e)
  %top = add i32 %exponent, %width
  %precision = add i32 %m, 1
  %normal = sub i32 %top, %precision
  %last = call i32 @llvm.smax.i32(i32 %normal, i32 %least)
  %excess = sub i32 %last, %exponent
  %is.exact = icmp sle i32 %excess, 0
  br i1 %is.exact, label %exact, label %inexact
exact:
  %lack = sub i32 0, %excess
  %raised = call i256 @scale(i256 %significand, i32 %lack)
  br label %join
inexact:
  %rounded = call i256 @shift_rounding(i256 %significand, i32 %excess, i32 4)
  br label %join
join:
  ; The leading bit, and a carry out of the rounding, add to the exponent's field.
  %digits = phi i256 [ %raised, %exact ], [ %rounded, %inexact ]
  %steps = sub i32 %last, %least
  %steps.wide = zext i32 %steps to i256
  %field = call i256 @scale(i256 %steps.wide, i32 %m)
  %sum = add i256 %field, %digits
  %infinity = call i128 @infinity(i1 false, i32 %m, i32 %e)
  %infinity.wide = zext i128 %infinity to i256
  %bounded = call i256 @llvm.umin.i256(i256 %sum, i256 %infinity.wide)
  %nonzero = trunc i256 %bounded to i128
  br label %done
done:
  %magnitude = phi i128 [ 0, %entry ], [ %nonzero, %join ]
  %bits = call i128 @signed(i1 %negative, i128 %magnitude, i32 %m, i32 %e)
  ret i128 %bits
}

; Sets the lowest bit if `lost` is not zero, which is all that rounding needs to know of it.
define internal i256 @sticky(i256 %value, i256 %lost) alwaysinline {
  %any = icmp ne i256 %lost, 0
  %bit = zext i1 %any to i256
  %result = or i256 %value, %bit
  ret i256 %result
}

; significand * 2^(exponent - unit), with a sticky bit.
define internal i256 @in_units(i256 %significand, i32 %exponent, i32 %unit) alwaysinline {
  %difference = sub i32 %exponent, %unit
  %low = call i32 @llvm.smax.i32(i32 %difference, i32 -255)
  %by = call i32 @llvm.smin.i32(i32 %low, i32 255)
  %back = sub i32 0, %by
  %scaled = call i256 @scale(i256 %significand, i32 %by)
  %restored = call i256 @scale(i256 %scaled, i32 %back)
  %lost = xor i256 %significand, %restored
  %result = call i256 @sticky(i256 %scaled, i256 %lost)
  ret i256 %result
}

; The exponent just above a number's highest bit; very low for zero.
define internal i32 @top(i256 %significand, i32 %exponent) alwaysinline {
  %width = call i32 @width(i256 %significand)
  %top = add i32 %exponent, %width
  %is.zero = icmp eq i32 %width, 0
  %result = select i1 %is.zero, i32 -1000000, i32 %top
  ret i32 %result
}

define i128 @__warplink_convert(i128 %x, i32 %m, i32 %e, i32 %to.m, i32 %to.e) {
  %negative = call i1 @is_negative(i128 %x, i32 %m, i32 %e)
  %class = call i32 @class(i128 %x, i32 %m, i32 %e)
  %exponent = call i32 @exponent(i128 %x, i32 %m, i32 %e)
  %significand = call i256 @significand(i128 %x, i32 %m, i32 %e)
  %finite = call i128 @pack(i1 %negative, i32 %exponent, i256 %significand, i32 %to.m, i32 %to.e)
  %infinity = call i128 @infinity(i1 %negative, i32 %to.m, i32 %to.e)
  %nan = call i128 @nan(i32 %to.m, i32 %to.e)
  %is.infinite = icmp eq i32 %class, 4
  %is.nan = icmp eq i32 %class, 8
  %number = select i1 %is.infinite, i128 %infinity, i128 %finite
  %result = select i1 %is.nan, i128 %nan, i128 %number
  ret i128 %result
}

define i128 @__warplink_from_integer(i128 %x, i1 %signed, i32 %m, i32 %e) {
  %has.top = icmp slt i128 %x, 0
  %negative = and i1 %signed, %has.top
  %minus = sub i128 0, %x
  %magnitude = select i1 %negative, i128 %minus, i128 %x
  %wide = zext i128 %magnitude to i256
  %result = call i128 @pack(i1 %negative, i32 0, i256 %wide, i32 %m, i32 %e)
  ret i128 %result
}

; Rounds towards zero and saturates; a NaN gives zero.
define i128 @__warplink_to_integer(i128 %x, i32 %m, i32 %e, i1 %signed, i32 %bits) {
  %negative = call i1 @is_negative(i128 %x, i32 %m, i32 %e)
  %class = call i32 @class(i128 %x, i32 %m, i32 %e)
  %exponent = call i32 @exponent(i128 %x, i32 %m, i32 %e)
  %significand = call i256 @significand(i128 %x, i32 %m, i32 %e)
  %low = call i32 @llvm.smax.i32(i32 %exponent, i32 -255)
  %bounded = call i32 @llvm.smin.i32(i32 %low, i32 128)
  %is.infinite = icmp eq i32 %class, 4
  %by = select i1 %is.infinite, i32 128, i32 %bounded
  %whole = call i256 @scale(i256 %significand, i32 %by)
  %sign.bits = zext i1 %signed to i32
  %value.bits = sub i32 %bits, %sign.bits
  %range = call i256 @scale(i256 1, i32 %value.bits)
  %highest = sub i256 %range, 1
  %lowest = select i1 %signed, i256 %range, i256 0
  %limit = select i1 %negative, i256 %lowest, i256 %highest
  %clamped = call i256 @llvm.umin.i256(i256 %whole, i256 %limit)
  %magnitude = trunc i256 %clamped to i128
  %minus = sub i128 0, %magnitude
  %number = select i1 %negative, i128 %minus, i128 %magnitude
  %is.nan = icmp eq i32 %class, 8
  %result = select i1 %is.nan, i128 0, i128 %number
  ret i128 %result
}

define i128 @__warplink_remainder(i128 %x, i128 %y, i32 %m, i32 %e) {
entry:
  %x.class = call i32 @class(i128 %x, i32 %m, i32 %e)
  %y.class = call i32 @class(i128 %y, i32 %m, i32 %e)
  %x.bad = and i32 %x.class, 12
  %y.bad = and i32 %y.class, 9
  %bad = or i32 %x.bad, %y.bad
  %is.bad = icmp ne i32 %bad, 0
  br i1 %is.bad, label %invalid, label %valid
invalid:
  %nan = call i128 @nan(i32 %m, i32 %e)
  ret i128 %nan
valid:
  %x.magnitude = call i128 @magnitude(i128 %x, i32 %m, i32 %e)
  %y.magnitude = call i128 @magnitude(i128 %y, i32 %m, i32 %e)
  %is.smaller = icmp ult i128 %x.magnitude, %y.magnitude
  br i1 %is.smaller, label %unchanged, label %reduce
unchanged:
  ret i128 %x
reduce:
  %x.exponent = call i32 @exponent(i128 %x, i32 %m, i32 %e)
  %y.exponent = call i32 @exponent(i128 %y, i32 %m, i32 %e)
  %dividend = call i256 @significand(i128 %x, i32 %m, i32 %e)
  %divisor = call i256 @significand(i128 %y, i32 %m, i32 %e)
  %gap = sub i32 %x.exponent, %y.exponent
  br label %step
step:
  %rest = phi i256 [ %dividend, %reduce ], [ %next, %step ]
  %left = phi i32 [ %gap, %reduce ], [ %still, %step ]
  %by = call i32 @llvm.smin.i32(i32 %left, i32 128)
  %raised = call i256 @scale(i256 %rest, i32 %by)
  %next = urem i256 %raised, %divisor
  %still = sub i32 %left, %by
  %more = icmp sgt i32 %still, 0
  br i1 %more, label %step, label %done
done:
  %negative = call i1 @is_negative(i128 %x, i32 %m, i32 %e)
  %result = call i128 @pack(i1 %negative, i32 %y.exponent, i256 %next, i32 %m, i32 %e)
  ret i128 %result
}

; x * y + z, rounded once. Sums and products are cases of it.
define i128 @__warplink_fma(i128 %x, i128 %y, i128 %z) noinline {
entry:
  %x.class = call i32 @class(i128 %x, i32 112, i32 15)
  %y.class = call i32 @class(i128 %y, i32 112, i32 15)
  %z.class = call i32 @class(i128 %z, i32 112, i32 15)
  %signs = xor i128 %x, %y
  %p.negative = icmp slt i128 %signs, 0
  %z.negative = icmp slt i128 %z, 0
  %opposed = xor i1 %p.negative, %z.negative
  %factors = or i32 %x.class, %y.class
  %all = or i32 %factors, %z.class
  %is.special = icmp uge i32 %all, 4
  br i1 %is.special, label %special, label %finite
special:
  %has.nan = icmp uge i32 %all, 8
  %zero.times.infinity = icmp eq i32 %factors, 5
  %p.infinite = icmp uge i32 %factors, 4
  %z.infinite = icmp eq i32 %z.class, 4
  %both = and i1 %p.infinite, %z.infinite
  %cancels = and i1 %both, %opposed
  %bad.product = or i1 %has.nan, %zero.times.infinity
  %is.invalid = or i1 %bad.product, %cancels
  %infinity = call i128 @infinity(i1 %p.negative, i32 112, i32 15)
  %nan = call i128 @nan(i32 112, i32 15)
  %number = select i1 %p.infinite, i128 %infinity, i128 %z
  %outcome = select i1 %is.invalid, i128 %nan, i128 %number
  ret i128 %outcome
finite:
  %x.significand = call i256 @significand(i128 %x, i32 112, i32 15)
  %y.significand = call i256 @significand(i128 %y, i32 112, i32 15)
  %z.significand = call i256 @significand(i128 %z, i32 112, i32 15)
  %x.exponent = call i32 @exponent(i128 %x, i32 112, i32 15)
  %y.exponent = call i32 @exponent(i128 %y, i32 112, i32 15)
  %z.exponent = call i32 @exponent(i128 %z, i32 112, i32 15)
  %p.significand = mul i256 %x.significand, %y.significand
  %p.exponent = add i32 %x.exponent, %y.exponent
  %p.top = call i32 @top(i256 %p.significand, i32 %p.exponent)
  %z.top = call i32 @top(i256 %z.significand, i32 %z.exponent)
  %top = call i32 @llvm.smax.i32(i32 %p.top, i32 %z.top)
  %unit = sub i32 %top, 252
  %p = call i256 @in_units(i256 %p.significand, i32 %p.exponent, i32 %unit)
  %q = call i256 @in_units(i256 %z.significand, i32 %z.exponent, i32 %unit)
  %minus.q = sub i256 0, %q
  %term = select i1 %opposed, i256 %minus.q, i256 %q
  %sum = add i256 %p, %term
  %flips = icmp slt i256 %sum, 0
  %minus.sum = sub i256 0, %sum
  %magnitude = select i1 %flips, i256 %minus.sum, i256 %sum
  %is.zero = icmp eq i256 %sum, 0
  %zero.negative = and i1 %p.negative, %z.negative
  %sum.negative = xor i1 %p.negative, %flips
  %negative = select i1 %is.zero, i1 %zero.negative, i1 %sum.negative
  %result = call i128 @pack(i1 %negative, i32 %unit, i256 %magnitude, i32 112, i32 15)
  ret i128 %result
}

define i128 @__warplink_divide(i128 %x, i128 %y) noinline {
entry:
  %x.class = call i32 @class(i128 %x, i32 112, i32 15)
  %y.class = call i32 @class(i128 %y, i32 112, i32 15)
  %signs = xor i128 %x, %y
  %negative = icmp slt i128 %signs, 0
  %classes = or i32 %x.class, %y.class
  %is.ordinary = icmp eq i32 %classes, 2
  br i1 %is.ordinary, label %finite, label %special
special:
  %has.nan = icmp uge i32 %classes, 8
  %alike = icmp eq i32 %x.class, %y.class
  %is.invalid = or i1 %has.nan, %alike
  %is.large = icmp ugt i32 %x.class, %y.class
  %infinity = call i128 @infinity(i1 %negative, i32 112, i32 15)
  %zero = call i128 @signed(i1 %negative, i128 0, i32 112, i32 15)
  %nan = call i128 @nan(i32 112, i32 15)
  %number = select i1 %is.large, i128 %infinity, i128 %zero
  %outcome = select i1 %is.invalid, i128 %nan, i128 %number
  ret i128 %outcome
finite:
  %x.significand = call i256 @significand(i128 %x, i32 112, i32 15)
  %divisor = call i256 @significand(i128 %y, i32 112, i32 15)
  %x.exponent = call i32 @exponent(i128 %x, i32 112, i32 15)
  %y.exponent = call i32 @exponent(i128 %y, i32 112, i32 15)
  %top = call i32 @top(i256 %x.significand, i32 %x.exponent)
  %unit = sub i32 %top, 240
  %dividend = call i256 @in_units(i256 %x.significand, i32 %x.exponent, i32 %unit)
  %quotient = udiv i256 %dividend, %divisor
  %product = mul i256 %quotient, %divisor
  %lost = sub i256 %dividend, %product
  %significand = call i256 @sticky(i256 %quotient, i256 %lost)
  %exponent = sub i32 %unit, %y.exponent
  %result = call i128 @pack(i1 %negative, i32 %exponent, i256 %significand, i32 112, i32 15)
  ret i128 %result
}

define i128 @__warplink_sqrt(i128 %x) noinline {
entry:
  %class = call i32 @class(i128 %x, i32 112, i32 15)
  %is.finite = icmp eq i32 %class, 2
  %is.positive = icmp sge i128 %x, 0
  %is.ordinary = and i1 %is.finite, %is.positive
  br i1 %is.ordinary, label %finite, label %special
special:
  %is.zero = icmp eq i32 %class, 1
  %infinity = call i128 @infinity(i1 false, i32 112, i32 15)
  %is.infinity = icmp eq i128 %x, %infinity
  %is.own.root = or i1 %is.zero, %is.infinity
  %nan = call i128 @nan(i32 112, i32 15)
  %outcome = select i1 %is.own.root, i128 %x, i128 %nan
  ret i128 %outcome
finite:
  %x.significand = call i256 @significand(i128 %x, i32 112, i32 15)
  %x.exponent = call i32 @exponent(i128 %x, i32 112, i32 15)
  %top = call i32 @top(i256 %x.significand, i32 %x.exponent)
  %any.unit = sub i32 %top, 239
  %unit = and i32 %any.unit, -2
  %square = call i256 @in_units(i256 %x.significand, i32 %x.exponent, i32 %unit)
  %first = shl i256 1, 238
  br label %digit
digit:
  %rest = phi i256 [ %square, %finite ], [ %rest.next, %digit ]
  %root = phi i256 [ 0, %finite ], [ %root.next, %digit ]
  %bit = phi i256 [ %first, %finite ], [ %bit.next, %digit ]
  %trial = add i256 %root, %bit
  %fits = icmp uge i256 %rest, %trial
  %taken = select i1 %fits, i256 %trial, i256 0
  %added = select i1 %fits, i256 %bit, i256 0
  %rest.next = sub i256 %rest, %taken
  %halved = lshr i256 %root, 1
  %root.next = add i256 %halved, %added
  %bit.next = lshr i256 %bit, 2
  %more = icmp ne i256 %bit.next, 0
  br i1 %more, label %digit, label %done
done:
  %significand = call i256 @sticky(i256 %root.next, i256 %rest.next)
  %exponent = ashr i32 %unit, 1
  %result = call i128 @pack(i1 false, i32 %exponent, i256 %significand, i32 112, i32 15)
  ret i128 %result
}

; To an integer. The modes are trunc, floor, ceil, round and roundeven, from 0.
define i128 @__warplink_round(i128 %x, i32 %mode) {
entry:
  %exponent = call i32 @exponent(i128 %x, i32 112, i32 15)
  %is.whole = icmp sge i32 %exponent, 0
  br i1 %is.whole, label %unchanged, label %fraction
unchanged:
  ret i128 %x
fraction:
  %negative = icmp slt i128 %x, 0
  %outward = select i1 %negative, i32 1, i32 2
  %is.outward = icmp eq i32 %mode, %outward
  %is.nearest = icmp uge i32 %mode, 3
  %directed = zext i1 %is.outward to i32
  %how = select i1 %is.nearest, i32 %mode, i32 %directed
  %significand = call i256 @significand(i128 %x, i32 112, i32 15)
  %by = sub i32 0, %exponent
  %whole = call i256 @shift_rounding(i256 %significand, i32 %by, i32 %how)
  %result = call i128 @pack(i1 %negative, i32 0, i256 %whole, i32 112, i32 15)
  ret i128 %result
}

; An integer that orders as the floats do, with -0 just below +0.
define internal i128 @rank(i128 %x) alwaysinline {
  %sign = ashr i128 %x, 127
  %mask = lshr i128 %sign, 1
  %rank = xor i128 %x, %mask
  ret i128 %rank
}

; 1 for equal, 2 for greater, 4 for less and 8 for unordered.
define i128 @__warplink_compare(i128 %x, i128 %y) {
  %x.class = call i32 @class(i128 %x, i32 112, i32 15)
  %y.class = call i32 @class(i128 %y, i32 112, i32 15)
  %classes = or i32 %x.class, %y.class
  %x.rank = call i128 @rank(i128 %x)
  %y.rank = call i128 @rank(i128 %y)
  %are.zeros = icmp eq i32 %classes, 1
  %are.same = icmp eq i128 %x, %y
  %are.equal = or i1 %are.zeros, %are.same
  %is.less = icmp slt i128 %x.rank, %y.rank
  %has.nan = icmp uge i32 %classes, 8
  %unequal = select i1 %is.less, i128 4, i128 2
  %ordered = select i1 %are.equal, i128 1, i128 %unequal
  %result = select i1 %has.nan, i128 8, i128 %ordered
  ret i128 %result
}

; The greater or the lesser. Beside a number, a NaN wins only if `spreads`.
define i128 @__warplink_extreme(i128 %x, i128 %y, i1 %greater, i1 %spreads) {
  %x.class = call i32 @class(i128 %x, i32 112, i32 15)
  %y.class = call i32 @class(i128 %y, i32 112, i32 15)
  %x.nan = icmp eq i32 %x.class, 8
  %y.nan = icmp eq i32 %y.class, 8
  %x.rank = call i128 @rank(i128 %x)
  %y.rank = call i128 @rank(i128 %y)
  %is.less = icmp slt i128 %x.rank, %y.rank
  %by.order = xor i1 %is.less, %greater
  %by.nan = icmp eq i1 %x.nan, %spreads
  %has.nan = or i1 %x.nan, %y.nan
  %take.x = select i1 %has.nan, i1 %by.nan, i1 %by.order
  %result = select i1 %take.x, i128 %x, i128 %y
  ret i128 %result
}
