//! The CPU features by which a matmul's microkernel is chosen.

#[cfg(target_arch = "x86_64")]
use std::{arch::x86_64::__cpuid_count, sync::LazyLock};

/// A set of CPU features.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Features(u16);

impl Features {
    pub const NONE: Features = Features(0);
    pub const ALL: Features = Features(u16::MAX);

    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    #[inline(always)]
    pub const fn with(self, other: Features) -> Features {
        Features(self.0 | other.0)
    }

    #[inline(always)]
    pub const fn contains(self, other: Features) -> bool {
        self.0 & other.0 == other.0
    }

    /// Those that the process may use. Asking for AMX enlarges every signal's frame, so only narrow matmuls do.
    #[inline]
    pub fn permitted(self) -> Features {
        #[cfg(target_arch = "x86_64")]
        if let tiles @ 1.. = self.0 & Features::AMX_BF16.with(Features::AMX_INT8).0
            && !crate::amx::is_permitted()
        {
            return Features(self.0 ^ tiles);
        }
        self
    }

    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    fn with_if(self, other: Features, is_present: bool) -> Features {
        if is_present { self.with(other) } else { self }
    }
}

#[cfg(target_arch = "x86_64")]
impl Features {
    /// AVX2 together with FMA.
    pub const AVX2: Features = Features(1 << 0);
    pub const AVX_VNNI: Features = Features(1 << 1);
    pub const AVX512F: Features = Features(1 << 2);
    pub const AVX512_VNNI: Features = Features(1 << 3);
    /// AVX-512 BF16 together with AVX-512BW.
    pub const AVX512_BF16: Features = Features(1 << 4);
    /// The processor has the unit. It may be used only if `permitted` keeps it.
    pub const AMX_BF16: Features = Features(1 << 5);
    /// The same holds as for `AMX_BF16`.
    pub const AMX_INT8: Features = Features(1 << 6);
    /// `AVX512_BF16` multiplies twice as fast as floats on AMD's processors, and half as fast on Intel's.
    pub const FAST_BF16: Features = Features(1 << 7);

    /// Detects AVX2 and the units that go with it, or gives `None` if the machine lacks it.
    pub fn of_avx2() -> Option<Features> {
        (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma"))
            .then(|| Features::AVX2.with_if(Features::AVX_VNNI, is_x86_feature_detected!("avxvnni")))
    }

    /// Does the same for AVX-512, whose features include those of AVX2.
    pub fn of_avx512() -> Option<Features> {
        static IS_AMD: LazyLock<bool> = LazyLock::new(|| __cpuid_count(0, 0).ebx.to_le_bytes() == *b"Auth");
        let has_bf16 = is_x86_feature_detected!("avx512bf16") && is_x86_feature_detected!("avx512bw");
        let avx2 = Features::of_avx2().filter(|_| is_x86_feature_detected!("avx512f"))?;
        let features = avx2
            .with(Features::AVX512F)
            .with_if(Features::AVX512_VNNI, is_x86_feature_detected!("avx512vnni"))
            .with_if(Features::AVX512_BF16, has_bf16)
            .with_if(Features::FAST_BF16, has_bf16 && *IS_AMD);
        Some(features.with(Features::of_amx()))
    }

    /// Stable Rust cannot detect AMX, so this reads CPUID leaf 7, which every processor with AVX-512 has.
    fn of_amx() -> Features {
        // A virtual machine takes microseconds to answer.
        static EDX: LazyLock<u32> = LazyLock::new(|| __cpuid_count(7, 0).edx);
        let [bf16, tile, int8] = [22, 24, 25].map(|bit| *EDX >> bit & 1 != 0);
        Features::NONE.with_if(Features::AMX_BF16, tile && bf16).with_if(Features::AMX_INT8, tile && int8)
    }
}

#[cfg(target_arch = "aarch64")]
impl Features {
    pub const NEON: Features = Features(1 << 0);
    pub const DOTPROD: Features = Features(1 << 1);

    /// Detects NEON and the units that go with it, or gives `None` if the machine lacks it.
    pub fn of_neon() -> Option<Features> {
        use std::arch::is_aarch64_feature_detected;
        is_aarch64_feature_detected!("neon")
            .then(|| Features::NEON.with_if(Features::DOTPROD, is_aarch64_feature_detected!("dotprod")))
    }
}

#[cfg(all(test, target_arch = "x86_64", target_os = "linux"))]
mod tests {
    use super::Features;

    /// An old Linux omits units that it does not know, so its list is only the least that must be found.
    #[test]
    fn the_units_of_each_instruction_set_include_those_that_linux_lists() {
        let cpuinfo = std::fs::read_to_string("/proc/cpuinfo").unwrap();
        let is_listed = |name: &str| cpuinfo.split_whitespace().any(|flag| flag == name);
        let units = [
            (Features::AVX512F, "avx512f"),
            (Features::AVX512_VNNI, "avx512_vnni"),
            (Features::AVX512_BF16, "avx512_bf16"),
            (Features::AMX_BF16, "amx_bf16"),
            (Features::AMX_INT8, "amx_int8"),
        ];
        for (unit, name) in units {
            assert!(Features::of_avx512().is_none_or(|found| found.contains(unit) || !is_listed(name)), "{name}");
            assert!(Features::of_avx2().is_none_or(|found| !found.contains(unit)), "{name} with AVX2");
        }
    }
}
