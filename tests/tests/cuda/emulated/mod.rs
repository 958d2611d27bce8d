//! Tests that look inside the stand-in libraries, or make them misbehave. The check on a GPU leaves this module out.

mod calls;
mod failures;
mod installs;
mod order;
mod planted;

use std::process::Command;

const CASE: &str = "TEST_CASE";

/// A function of a stand-in.
///
/// # Safety
/// `F` is its type.
unsafe fn function<F: Copy>(library: &str, name: &str) -> F {
    unsafe { *Box::leak(Box::new(libloading::Library::new(library).unwrap())).get::<F>(name).unwrap() }
}

/// Runs the current test again in a new process, for what a process can do only once. There this call runs `case`
/// with the argument, prints what it gives, and exits.
struct Child;

impl Child {
    fn new(case: impl FnOnce(&str) -> tensor_core::Result<String>) -> Child {
        let Ok(argument) = std::env::var(CASE) else { return Child };
        eprint!("{}", case(&argument).unwrap_or_else(|error| format!("{:?}: {error}", error.kind())));
        std::process::exit(0)
    }

    /// What the case gave, or what ended its process.
    fn run(&self, argument: &str, variables: &[(&str, &str)]) -> String {
        let mut command = Command::new(std::env::current_exe().unwrap());
        // The harness names each test's thread after it.
        command.args(["--exact", "--ignored", "--nocapture", std::thread::current().name().unwrap()]);
        let output = command.env(CASE, argument).envs(variables.iter().copied()).output().unwrap();
        String::from_utf8_lossy(&output.stderr).trim().into()
    }
}
