use super::Vector;

/// Two registers in lockstep. A long chain of dependent operations, such as `exp`, fills a core's
/// scheduler with work that cannot start; two chains side by side keep it busy.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Pair<V>(V, V);

impl<V: Vector> Pair<V> {
    #[inline(always)]
    pub fn sum_of_halves(self) -> V {
        self.0 + self.1
    }
}

/// Writes methods that call their namesakes on each half.
macro_rules! by_halves {
    ($wrap:expr, $result:ty: $($name:ident($($argument:ident: $type:ty),* $(; $plain:ident: $plain_type:ty)?))*) => {
        $(#[inline(always)] fn $name($($argument: $type,)* $($plain: $plain_type)?) -> $result {
            $wrap(V::$name($($argument.0,)* $($plain)?), V::$name($($argument.1,)* $($plain)?))
        })*
    };
}

macro_rules! operators {
    ($($trait:ident $method:ident),*) => {
        $(impl<V: Vector> core::ops::$trait for Pair<V> {
            type Output = Self;
            by_halves! { Pair, Self: $method(self: Self, other: Self) }
        })*
    };
}

operators!(Add add, Sub sub, Mul mul, Div div);

#[derive(Clone, Copy)]
pub(crate) struct Masks<M>(M, M);

impl<V: Vector> Vector for Pair<V> {
    type Mask = Masks<V::Mask>;
    type Interleaved = Self;
    const LANES: usize = 2 * V::LANES;
    const ACCUMULATORS: usize = V::ACCUMULATORS;

    by_halves! { Pair, Self:
        splat(; value: f32)
        mul_add(self: Self, factor: Self, addend: Self)
        sqrt(self: Self)
        floor(self: Self)
        round(self: Self)
        at_least(self: Self, bound: Self)
        at_most(self: Self, bound: Self)
        select(mask: Self::Mask, yes: Self, no: Self)
        and_bits(self: Self, other: Self)
        xor_bits(self: Self, other: Self)
        shift_left(self: Self; bits: i32)
        shift_right(self: Self; bits: i32)
        add_u32(self: Self, other: Self)
        sub_u32(self: Self, other: Self)
        mul_u32(self: Self, other: Self)
        max_u32(self: Self, other: Self)
        min_u32(self: Self, other: Self)
        signed_to_f32(self: Self)
        truncate(self: Self)
    }

    by_halves! { Masks, Self::Mask:
        eq(self: Self, other: Self)
        lt(self: Self, other: Self)
        le(self: Self, other: Self)
        eq_u32(self: Self, other: Self)
        both(a: Self::Mask, b: Self::Mask)
        either(a: Self::Mask, b: Self::Mask)
        not(mask: Self::Mask)
    }

    #[inline(always)]
    fn any(mask: Self::Mask) -> bool {
        V::any(V::either(mask.0, mask.1))
    }

    #[inline(always)]
    fn exchange(self, distance: usize) -> Self {
        if distance == V::LANES {
            Pair(self.1, self.0)
        } else {
            Pair(self.0.exchange(distance), self.1.exchange(distance))
        }
    }

    #[inline(always)]
    fn apart(work: impl FnOnce()) {
        V::apart(work);
    }

    #[inline(always)]
    unsafe fn load_bf16(source: *const u16) -> Self {
        unsafe { Pair(V::load_bf16(source), V::load_bf16(source.add(V::LANES))) }
    }

    #[inline(always)]
    unsafe fn store_bytes(self, target: *mut u8) {
        unsafe {
            self.0.store_bytes(target);
            self.1.store_bytes(target.add(V::LANES));
        }
    }

    #[inline(always)]
    unsafe fn load_first(source: *const f32, count: usize) -> Self {
        unsafe {
            match count.checked_sub(V::LANES) {
                Some(rest @ 1..) => Pair(V::load(source), V::load_first(source.add(V::LANES), rest)),
                _ => Pair(V::load_first(source, count), V::splat(0.0)),
            }
        }
    }

    #[inline(always)]
    unsafe fn store_first(self, target: *mut f32, count: usize) {
        unsafe {
            self.0.store_first(target, count.min(V::LANES));
            if count > V::LANES {
                self.1.store_first(target.add(V::LANES), count - V::LANES);
            }
        }
    }

    #[inline(always)]
    unsafe fn stream(self, target: *mut f32) {
        unsafe {
            self.0.stream(target);
            self.1.stream(target.add(V::LANES));
        }
    }
}
