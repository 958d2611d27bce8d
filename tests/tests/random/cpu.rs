//! Compiles the kernels of many programs as one library, and loads one program's again.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use tensor_compiler::emit::cpu::Emitter;
use tensor_compiler::graph::Graph;
use tensor_compiler::plan::Plan;
use tensor_core::__private::generated::{Program, cuda};

static KERNELS: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut cargo = Command::new(env!("CARGO"));
    assert!(cargo.args(["build", "--quiet", "--package", "tensor-kernels"]).status().unwrap().success());
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("../debug/libtensor_kernels.rlib")
});

/// Equal kernels are compiled once for all of a batch.
pub struct Batch(Emitter, String);

impl Batch {
    pub fn new() -> Batch {
        Batch(Emitter::eager(), String::new())
    }

    pub fn add(&mut self, name: &str, plan: &Plan) {
        self.1 += &format!("#[unsafe(no_mangle)] pub static {name}: Program = {};\n", self.0.program(plan, 2));
    }

    /// Gives rustc's errors.
    pub fn build(self, folder: &Path) -> Result<(), String> {
        let source = format!("#![allow(warnings)]\nuse tensor_kernels::generated::*;\n{}{}", self.0.kernels(), self.1);
        std::fs::write(folder.join("kernels.rs"), source).unwrap();
        let level = crate::opt_level();
        let mut rustc = Command::new("rustc");
        rustc.args(["--edition=2024", "--crate-type=cdylib", "-Cdebug-assertions=off", "-Cstrip=debuginfo"]);
        rustc.arg(format!("-Copt-level={level}")).arg(format!("--extern=tensor_kernels={}", KERNELS.display()));
        let output = rustc.arg(folder.join("kernels.rs")).arg("-o").arg(folder.join("kernels")).output().unwrap();
        if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into()) }
    }
}

pub fn load(folder: &Path, name: &str, _: &Graph, _: &Plan) -> (Program, Option<&'static cuda::Program>) {
    // SAFETY: the same compiler built the library from the same `Program`, and it stays loaded.
    unsafe {
        let library = Box::leak(Box::new(libloading::Library::new(folder.join("kernels")).unwrap()));
        (library.get::<*const Program>(name).unwrap().read(), None)
    }
}

pub fn prepare(_: &Plan, _: &[usize]) {}
