//! The emulator exposes a missing edge of a graph, and a missing wait between streams.

use super::{Child, function};
use crate::{branches_are_right, cuda, queued_calls_are_right};
use std::ffi::{CString, c_char, c_long};

#[test]
#[ignore = "needs the emulator"]
fn a_missing_edge_or_wait_shows() {
    let child = Child::new(|case| {
        let (name, number) = case.split_once(' ').unwrap();
        let (device, c_name) = (cuda(), CString::new(name).unwrap());
        type Forget = unsafe extern "C" fn(*const c_char, c_long);
        unsafe { function::<Forget>("libcuda.so.1", "standInForgetOrder")(c_name.as_ptr(), number.parse().unwrap()) };
        let run = if name == "cuStreamWaitEvent" { queued_calls_are_right } else { branches_are_right };
        run(&device).map(|is_right| format!("right: {is_right}"))
    });
    // Each call has two waits: its upload's for the landing, and then its kernels' for the upload.
    for (case, what) in [
        ("cuGraphAddKernelNode 7", "a kernel's edge from the phase before"),
        ("cuGraphAddEmptyNode 1", "the edges that join a phase"),
        ("cuStreamWaitEvent 1", "the first upload's wait for the workspace to be zeroed"),
        ("cuStreamWaitEvent 2", "the kernels' wait for their upload"),
        ("cuStreamWaitEvent 5", "an upload's wait for the call before last"),
    ] {
        let got = child.run(case, &[]);
        assert!(got == "right: false" || got.starts_with("CUDA emulator: "), "without {what}: {got}");
    }
    for case in ["cuGraphAddKernelNode 1000", "cuStreamWaitEvent 1000"] {
        assert_eq!(child.run(case, &[]), "right: true");
    }
}
