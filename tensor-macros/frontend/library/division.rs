// Division with a remainder. `(a / b).floor()` would round the quotient before it floors it.

// The result has the sign of `input`, as with Rust's `%`.
pub fn fmod(input: _, other: _) -> Tensor {
    if is_integer(input) && is_integer(other) {
        assert!(input >= 0, "`fmod` of two integer constants or sizes needs an `input` that is not negative");
        return input % other;
    }
    check_divisor(input, other);
    primitive::fmod(input, other)
}

// The result has the sign of `other`, as with Python's `%`.
pub fn remainder(input: _, other: _) -> Tensor {
    if is_integer(input) && is_integer(other) {
        return input % other;
    }
    let rest = fmod(input, other);
    if !is_signed(rest) {
        return rest;
    }
    if_else(
        has_other_sign(rest, other),
        if are_whole(input, other) { rest.wrapping_add(other) } else { rest + other },
        rest,
    )
}

pub fn floor_divide(input: _, other: _) -> Tensor {
    if is_integer(input) && is_integer(other) {
        return input / other;
    }
    if are_whole(input, other) {
        let (rest, whole) = (fmod(input, other), quotient(input, other));
        return if is_signed(rest) { whole.wrapping_sub(has_other_sign(rest, other) as i32) } else { whole };
    }
    let rest = primitive::fmod(input, other);
    let near = (input - rest) / other - has_other_sign(rest, other) as f32;
    // `near` is a whole number but for its rounding error.
    let below = near.floor();
    if_else(other == 0.0, (input / other).floor(), below + (near - below > 0.5) as f32)
}

pub fn div(input: _, other: _, #[default(None)] rounding_mode: _) -> Tensor {
    if rounding_mode == None {
        return primitive::div(input, other);
    }
    check_option("rounding_mode", rounding_mode, ["trunc", "floor"]);
    if rounding_mode == "floor" {
        floor_divide(input, other)
    } else if are_whole(input, other) {
        check_divisor(input, other);
        quotient(input, other)
    } else {
        trunc(input / other)
    }
}

// The digits of a random fraction are multiplied by the span from the lowest up, and what carries out is the draw.
pub fn randint(low: isize, high: isize, size: _, #[default(u32)] dtype: DType) -> Tensor {
    assert!(low < high, "`randint` needs `low` below `high`, not {low} and {high}");
    let dtype = if dtype == u32 && is_proved(low < 0) { i32 } else { dtype };
    let (least, greatest) = if dtype == f32 { (i32::MIN, u32::MAX) } else { extremes_of(dtype) };
    assert!(high <= 1 + greatest, "`randint` cannot draw numbers below {high} as {dtype}");
    assert!(least <= low, "`randint` cannot draw numbers from {low} on as {dtype}");
    let (base, span) = (1 << 16, high - low);
    let draw = (0..3).fold(0, |carry, _| {
        let digit = (rand(size) * base) as u32;
        let lower = digit.wrapping_mul(span % base).wrapping_add(carry & (base - 1));
        digit.wrapping_mul(span / base).wrapping_add(carry >> 16).wrapping_add(lower >> 16)
    });
    // The draw is already below the span. The minimum lets interval analysis prove that the sum fits.
    cast(minimum(draw, span - 1) + low, dtype)
}

// The least and the greatest element of a type.
fn extremes_of(dtype: DType) -> _ {
    if dtype == f32 {
        (f32::NEG_INFINITY, f32::INFINITY)
    } else if dtype == i32 {
        (i32::MIN, i32::MAX)
    } else if dtype == u32 {
        (0, u32::MAX)
    } else {
        (0, if dtype == u8 { u8::MAX } else { 1 })
    }
}

fn are_whole(input: _, other: _) -> bool {
    [input, other].fold(true, |all, side| all && (is_integer(side) || side.dtype() != f32))
}

fn is_signed(input: _) -> bool {
    input.dtype() == f32 || input.dtype() == i32
}

fn has_other_sign(rest: _, divisor: _) -> _ {
    (rest != 0) & ((rest < 0) != (divisor < 0))
}

fn check_divisor(input: _, other: _) {
    if is_integer(other) && are_whole(input, other) {
        assert!(other != 0, "an integer cannot be divided by zero");
    } else if are_whole(input, other) {
        check((other != 0).all(), "an integer cannot be divided by zero");
    }
}
