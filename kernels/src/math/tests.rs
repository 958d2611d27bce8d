//! The stated errors of the elementary functions, on every instruction set that the machine runs.

use crate::Isa;
use crate::generated::{Dispatch, Routine, Vector, load, math, store};
use std::marker::PhantomData;

trait Function {
    fn apply<V: Vector>(x: V) -> V;
}

struct Map<F>(PhantomData<F>);

impl<F: Function> Routine<*mut [f32]> for Map<F> {
    #[inline(always)]
    unsafe fn run<V: Vector>(values: &*mut [f32]) {
        for chunk in unsafe { &mut **values }.chunks_mut(V::LANES) {
            unsafe { store(F::apply::<V>(load(chunk.as_ptr(), chunk.len())), chunk.as_mut_ptr(), chunk.len()) };
        }
    }
}

enum Limit {
    Ulps(f64),
    Absolute(f64),
}

/// Every 1021st float, or every one with `EXHAUSTIVE=1`.
fn check<F: Function>(exact: fn(f64) -> f64, limit: Limit) {
    let step = if std::env::var_os("EXHAUSTIVE").is_some() { 1 } else { 1021 };
    let special =
        [0.0, -0.0, 1.0, -1.0, 4.0, -4.0, 88.72, 88.73, f32::MAX, f32::MIN, f32::INFINITY, f32::NEG_INFINITY, f32::NAN];
    let swept = |high: u32| {
        (high << 24..=high << 24 | 0xff_ffff).step_by(step).map(f32::from_bits).filter(|x| !x.is_subnormal()).collect()
    };
    for inputs in (0..256).map(swept).chain([special.to_vec()]) {
        let expected: Vec<f64> = inputs.iter().map(|&x: &f32| exact(x.into())).collect();
        for isa in Isa::available() {
            let mut results = inputs.clone();
            unsafe { Dispatch::of::<Map<F>>().run(isa, &(&raw mut results[..])) };
            for ((x, got), &expected) in inputs.iter().zip(results).zip(&expected) {
                let rounded = expected as f32;
                let allowed = match limit {
                    Limit::Ulps(_) if rounded.abs() < 1.7e-38 => 1.7e-38,
                    Limit::Ulps(ulps) => ulps * f64::from(rounded.abs() - rounded.abs().next_down()),
                    Limit::Absolute(error) => error,
                };
                let is_right = match rounded.is_finite() {
                    true => (f64::from(got) - expected).abs() <= allowed,
                    false => got == rounded || (got.is_nan() && rounded.is_nan()),
                };
                assert!(is_right, "{x:e} gives {got:e} on {}, not {expected:e}", isa.name());
            }
        }
    }
}

macro_rules! functions {
    ($($name:ident: $exact:expr, $limit:expr;)*) => {$(
        #[test]
        fn $name() {
            struct Tested;
            impl Function for Tested {
                #[inline(always)]
                fn apply<V: Vector>(x: V) -> V {
                    math::$name(x)
                }
            }
            check::<Tested>($exact, $limit);
        }
    )*};
}

functions! {
    exp: f64::exp, Limit::Ulps(2.0);
    expm1: f64::exp_m1, Limit::Ulps(3.0);
    log: f64::ln, Limit::Ulps(2.0);
    log1p: f64::ln_1p, Limit::Ulps(3.0);
    sigmoid: |x| 1.0 / (1.0 + (-x).exp()), Limit::Ulps(4.0);
    tanh: f64::tanh, Limit::Ulps(4.0);
    erf: libm::erf, Limit::Ulps(8.0);
    sin: f64::sin, Limit::Absolute(1.5e-7);
    cos: f64::cos, Limit::Absolute(1.5e-7);
    relu: |x| if x < 0.0 { 0.0 } else { x }, Limit::Absolute(0.0);
}

#[test]
fn exp_of_nonpositive() {
    struct Tested;
    impl Function for Tested {
        #[inline(always)]
        fn apply<V: Vector>(x: V) -> V {
            super::exp_of_nonpositive(math::neg(math::abs(x)))
        }
    }
    check::<Tested>(|x| (-x.abs()).exp(), Limit::Ulps(3.0));
}
