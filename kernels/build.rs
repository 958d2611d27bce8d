//! Tells the crate how it is being built.

fn main() {
    println!("cargo::rustc-check-cfg=cfg(unoptimised, without_avx512, stand_ins)");
    println!("cargo::rerun-if-env-changed=TENSOR_STAND_INS");
    println!("cargo::rerun-if-env-changed=TENSOR_WITHOUT_AVX512");
    // Inlined functions then keep all their locals on the stack at once, and one kernel can take most of a megabyte.
    if std::env::var("OPT_LEVEL").is_ok_and(|level| level == "0") {
        println!("cargo::rustc-cfg=unoptimised");
    }
    // For tests on a machine that cannot run that code, which takes a quarter of their build.
    if std::env::var_os("TENSOR_WITHOUT_AVX512").is_some() {
        println!("cargo::rustc-cfg=without_avx512");
    }
    // For tests of generated code in the shapes of instruction sets that the machine lacks.
    if std::env::var_os("TENSOR_STAND_INS").is_some() {
        println!("cargo::rustc-cfg=stand_ins");
    }
}
