//! One source, compiled for each instruction set and chosen at run time.
//!
//! In a debug build of this crate's own tests, and in any build with `TENSOR_STAND_INS` set, two more are emulated. They
//! are portable code with the lanes and accumulators of AVX-512 and of NEON, so every machine runs those shapes.

use crate::features::Features;
use crate::simd::{self, Vector};

/// An instruction set that this machine runs. Holding one is the proof.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Isa {
    /// The position in `NAMES` and in every `Dispatch`. Each rung compiles every kernel of a user's once more.
    rung: u8,
    /// The machine's features that go with this rung. A unit that only matmuls use is a feature, and needs no rung.
    features: Features,
}

impl Isa {
    /// Every instruction set that this machine runs, from the slowest to the fastest.
    pub fn available() -> impl Iterator<Item = Isa> {
        #[cfg(target_arch = "x86_64")]
        assert!(
            (!cfg!(only_avx512) || Features::of_avx512().is_some())
                && (!cfg!(only_avx2) || Features::of_avx2().is_some()),
            "a program with the `native-only` feature runs only on a machine like the one that built it"
        );
        let rungs = [
            #[cfg(any(all(test, debug_assertions), emulated_isas))]
            Some(Features::NONE),
            #[cfg(any(all(test, debug_assertions), emulated_isas))]
            Some(Features::NONE),
            Some(Features::NONE),
            #[cfg(target_arch = "x86_64")]
            Features::of_avx2(),
            #[cfg(target_arch = "x86_64")]
            Features::of_avx512().filter(|_| !cfg!(without_avx512)),
            #[cfg(target_arch = "aarch64")]
            Features::of_neon(),
        ];
        (0..).zip(rungs).map_while(|(rung, features)| Some(Isa { rung, features: features? }))
    }

    /// The fastest instruction set that this machine runs.
    pub fn best() -> Isa {
        let best = || Isa::available().last().expect("portable code runs anywhere");
        #[cfg(any(unix, windows))]
        return *{
            static BEST: std::sync::OnceLock<Isa> = std::sync::OnceLock::new();
            BEST.get_or_init(best)
        };
        #[cfg(not(any(unix, windows)))]
        best()
    }

    /// `AVX-512`, `AVX2`, `NEON`, `SIMD128` or `portable`.
    pub fn name(self) -> &'static str {
        NAMES[self.rung as usize]
    }

    #[inline(always)]
    pub(crate) fn features(self) -> Features {
        self.features
    }
}

const NAMES: &[&str] = &[
    #[cfg(any(all(test, debug_assertions), emulated_isas))]
    "portable, shaped as AVX-512",
    #[cfg(any(all(test, debug_assertions), emulated_isas))]
    "portable, shaped as NEON",
    if cfg!(target_feature = "simd128") { "SIMD128" } else { "portable" },
    #[cfg(target_arch = "x86_64")]
    "AVX2",
    #[cfg(target_arch = "x86_64")]
    "AVX-512",
    #[cfg(target_arch = "aarch64")]
    "NEON",
];

/// Code that is generic over the instruction set.
pub trait Routine<Arguments> {
    /// This must be `#[inline(always)]`, like all it passes a vector to, or it loses the target features.
    ///
    /// # Safety
    /// The machine runs `V`'s instructions, and `arguments` meet the contract that the implementing type states.
    unsafe fn run<V: Vector>(arguments: &Arguments);
}

/// A routine compiled for every instruction set of the target architecture.
pub struct Dispatch<Arguments>([unsafe fn(&Arguments); NAMES.len()]);

impl<A> Dispatch<A> {
    /// Compiles `R` in the calling crate.
    pub const fn of<R: Routine<A>>() -> Self {
        Self::compiled::<R, false>()
    }

    /// As `of`, but `R` runs on `Vector::Interleaved`.
    pub const fn interleaved<R: Routine<A>>() -> Self {
        Self::compiled::<R, true>()
    }

    /// For code that uses no vectors.
    pub const fn plain(function: unsafe fn(&A)) -> Self {
        Dispatch([function; NAMES.len()])
    }

    const fn compiled<R: Routine<A>, const INTERLEAVED: bool>() -> Self {
        if cfg!(feature = "portable-only") {
            return Dispatch([R::portable::<INTERLEAVED>; NAMES.len()]);
        }
        // Sets that the build's target rules out are left out. Their rungs run the next one's code.
        #[cfg(target_arch = "x86_64")]
        if cfg!(any(only_avx512, target_feature = "avx512f")) {
            return Dispatch([R::avx512::<INTERLEAVED>; NAMES.len()]);
        } else if cfg!(only_avx2) {
            return Dispatch([R::avx2::<INTERLEAVED>; NAMES.len()]);
        }
        Dispatch([
            #[cfg(any(all(test, debug_assertions), emulated_isas))]
            R::emulated_avx512,
            #[cfg(any(all(test, debug_assertions), emulated_isas))]
            R::emulated_neon::<INTERLEAVED>,
            cfg_select! {
                all(target_arch = "x86_64", target_feature = "avx2", target_feature = "fma") => R::avx2::<INTERLEAVED>,
                all(target_arch = "aarch64", target_feature = "neon") => R::neon::<INTERLEAVED>,
                _ => R::portable::<INTERLEAVED>,
            },
            #[cfg(target_arch = "x86_64")]
            R::avx2::<INTERLEAVED>,
            #[cfg(all(target_arch = "x86_64", not(without_avx512)))]
            R::avx512::<INTERLEAVED>,
            #[cfg(all(target_arch = "x86_64", without_avx512))]
            R::avx2::<INTERLEAVED>,
            #[cfg(target_arch = "aarch64")]
            R::neon::<INTERLEAVED>,
        ])
    }

    /// # Safety
    /// `arguments` meet the routine's contract.
    #[inline(always)]
    pub unsafe fn run(&self, isa: Isa, arguments: &A) {
        unsafe { self.0[isa.rung as usize](arguments) }
    }
}

/// These are a trait's own methods because rustc compiles those with the routine's module. Free
/// functions would all be compiled with this one, on a single core.
trait Entries<A>: Routine<A> {
    /// # Safety
    /// As for `Routine::run`.
    #[inline(always)]
    unsafe fn on<V: Vector, const INTERLEAVED: bool>(arguments: &A) {
        unsafe { if INTERLEAVED { Self::run::<V::Interleaved>(arguments) } else { Self::run::<V>(arguments) } }
    }

    /// # Safety
    /// `arguments` meet the routine's contract.
    #[cfg(any(all(test, debug_assertions), emulated_isas))]
    unsafe fn emulated_avx512(arguments: &A) {
        unsafe { Self::run::<simd::EmulatedAvx512>(arguments) }
    }

    /// # Safety
    /// `arguments` meet the routine's contract.
    #[cfg(any(all(test, debug_assertions), emulated_isas, feature = "portable-as-neon"))]
    unsafe fn emulated_neon<const INTERLEAVED: bool>(arguments: &A) {
        unsafe {
            if INTERLEAVED {
                Self::run::<simd::Pair<simd::EmulatedNeon>>(arguments)
            } else {
                Self::run::<simd::EmulatedNeon>(arguments)
            }
        }
    }

    /// # Safety
    /// `arguments` meet the routine's contract.
    unsafe fn portable<const INTERLEAVED: bool>(arguments: &A) {
        #[cfg(feature = "portable-as-neon")]
        return unsafe { Self::emulated_neon::<INTERLEAVED>(arguments) };
        #[cfg(not(feature = "portable-as-neon"))]
        unsafe {
            Self::on::<simd::Baseline, INTERLEAVED>(arguments)
        }
    }

    /// # Safety
    /// The machine has AVX2 and FMA, and `arguments` meet the routine's contract.
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2,fma")]
    unsafe fn avx2<const INTERLEAVED: bool>(arguments: &A) {
        unsafe { Self::on::<simd::Avx2, INTERLEAVED>(arguments) }
    }

    /// # Safety
    /// The machine has AVX-512F, AVX2 and FMA, and `arguments` meet the routine's contract.
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx512f,avx2,fma")]
    unsafe fn avx512<const INTERLEAVED: bool>(arguments: &A) {
        unsafe { Self::on::<simd::Avx512, INTERLEAVED>(arguments) }
    }

    /// # Safety
    /// The machine has NEON, and `arguments` meet the routine's contract.
    #[cfg(target_arch = "aarch64")]
    #[target_feature(enable = "neon")]
    unsafe fn neon<const INTERLEAVED: bool>(arguments: &A) {
        unsafe { Self::on::<simd::Neon, INTERLEAVED>(arguments) }
    }
}

impl<A, R: Routine<A>> Entries<A> for R {}
