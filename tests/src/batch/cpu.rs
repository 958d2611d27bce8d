//! Compiles the kernels of many programs as one library, and loads one program's again.

use super::{DIMS, opt_level};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use tensor_compiler::emit::cpu::Emitter;
use tensor_compiler::graph::Graph;
use tensor_compiler::plan::Plan;
use tensor_compiler::target::{CPU, Target};
use tensor_core::__private::generated::{Program, cuda};

pub const TARGET: &Target = &CPU;
/// Without an ending, Windows would add one.
const LIBRARY: &str = "kernels.library";

/// Optimised code is linked with the kernels as `--release` builds them. Its portable code has NEON's shape, which
/// generated code meets nowhere else on x86-64.
static KERNELS: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--quiet", "--package=tensor-kernels", "--message-format=json", "--ignore-rust-version"]);
    if opt_level() == "3" {
        cargo.args(["--release", "--features=portable-as-neon"]);
    }
    let output = cargo.current_dir(env!("CARGO_MANIFEST_DIR")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<serde_json::Value>();
    let files = messages.filter_map(|message| Some(PathBuf::from(message.unwrap()["filenames"][0].as_str()?)));
    files.last().expect("cargo names the library")
});

/// Equal kernels are compiled once for all of a batch. Threads share even the smallest.
pub struct Batch(Emitter, String);

impl Default for Batch {
    fn default() -> Batch {
        Batch(Emitter::eager(), String::new())
    }
}

impl Batch {
    pub fn add(&mut self, name: &str, plan: &Plan) {
        self.1 +=
            &format!("#[unsafe(no_mangle)] pub static PROGRAM_{name}: Program = {};\n", self.0.program(plan, DIMS));
    }

    /// Gives rustc's errors. A library in `folder` that was built from the same source and kernels is kept.
    pub fn build(self, folder: &Path) -> Result<(), String> {
        let (level, built) = (opt_level(), KERNELS.metadata().unwrap().modified().unwrap());
        let source = format!(
            "// {level} {built:?}\n#![allow(warnings)]\nuse tensor_kernels::generated::*;\n{}{}",
            self.0.finish().source,
            self.1
        );
        let [file, library, lock] = ["kernels.rs", LIBRARY, "lock"].map(|name| folder.join(name));
        std::fs::create_dir_all(folder).unwrap();
        let lock = std::fs::File::create(lock).unwrap();
        lock.lock().unwrap();
        if library.exists() && std::fs::read_to_string(&file).is_ok_and(|old| old == source) {
            return Ok(());
        }
        _ = std::fs::remove_file(&library);
        std::fs::write(&file, source).unwrap();
        let mut rustc = Command::new("rustc");
        rustc.args(["--edition=2024", "--crate-type=cdylib", "-Cdebug-assertions=off", "-Cstrip=debuginfo"]);
        rustc.arg(format!("-Copt-level={level}")).arg(format!("--extern=tensor_kernels={}", KERNELS.display()));
        rustc.arg(format!("-Ldependency={}", KERNELS.with_file_name("deps").display()));
        // `tests/arm` builds for another target.
        if let (Ok(target), Ok(linker)) = (std::env::var("CARGO_BUILD_TARGET"), std::env::var("TARGET_LINKER")) {
            rustc.args([format!("--target={target}"), format!("-Clinker={linker}")]);
        }
        let output = rustc.arg(file).arg("-o").arg(library).output().unwrap();
        if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into()) }
    }
}

pub fn load(folder: &Path, name: &str, _: &Graph, _: &Plan) -> (Program, Option<&'static cuda::Program>) {
    // SAFETY: the same compiler built the library from the same `Program`, and it stays loaded.
    unsafe {
        let library = Box::leak(Box::new(libloading::Library::new(folder.join(LIBRARY)).unwrap()));
        (library.get::<*const Program>(format!("PROGRAM_{name}").as_str()).unwrap().read(), None)
    }
}

pub fn prepare(_: &Plan, _: &[usize]) {}
