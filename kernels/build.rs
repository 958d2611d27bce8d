//! Tells the crate how it is being built.

fn main() {
    println!("cargo::rustc-check-cfg=cfg(unoptimised, without_avx512, emulated_isas, only_avx2, only_avx512)");
    println!("cargo::rerun-if-env-changed=TENSOR_STAND_INS");
    println!("cargo::rerun-if-env-changed=TENSOR_WITHOUT_AVX512");
    // Without optimisation, inlined functions keep all their locals on the stack at once, and one kernel can take most of a megabyte.
    if std::env::var("OPT_LEVEL").is_ok_and(|level| level == "0") {
        println!("cargo::rustc-cfg=unoptimised");
    }
    // Tests on a machine without AVX-512 leave out its code, which takes a quarter of their build.
    if std::env::var_os("TENSOR_WITHOUT_AVX512").is_some() {
        println!("cargo::rustc-cfg=without_avx512");
    }
    // Tests of generated code can emulate the shapes of instruction sets that the machine lacks.
    if std::env::var_os("TENSOR_STAND_INS").is_some() {
        println!("cargo::rustc-cfg=emulated_isas");
    }
    #[cfg(all(feature = "native-only", target_arch = "x86_64"))]
    if is_x86_feature_detected!("avx512f") {
        println!("cargo::rustc-cfg=only_avx512");
    } else if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        println!("cargo::rustc-cfg=only_avx2");
    }
}
