//! Each combination of a driver, a GPU and the installed versions of NVRTC either works or says what to install.

use super::Child;
use crate::net;
use std::path::{Path, PathBuf};
use tensor_core::prelude::*;

/// The run time's own list, since no test runs on Windows.
#[path = "../../../../tensor-core/src/cuda/nvrtc_names.rs"]
mod nvrtc_names;

const NVRTC_11: &str = "libnvrtc.so.11.2";
const NVRTC_12: &str = "libnvrtc.so.12";
const NVRTC_13: &str = "libnvrtc.so.13";

fn emulator() -> PathBuf {
    std::env::var_os("EMULATOR_FOLDER").expect("tests/cuda/emulate sets it").into()
}

/// Gives the device, or the error. A driver's version is as in `cuDriverGetVersion`, and 0 stands for none.
fn outcome(child: &Child, driver: u32, gpu: u32, nvrtcs: &[(&str, &Path)]) -> String {
    let folder = tempfile::tempdir().unwrap();
    // An empty file hides whatever else the machine has of that name.
    let hidden = [NVRTC_11, NVRTC_12, NVRTC_13, "libnvrtc.so.14", "libnvrtc.so", "libcuda.so", "libcuda.so.1"];
    for name in &hidden[..hidden.len() - usize::from(driver > 0)] {
        std::fs::write(folder.path().join(name), "").unwrap();
    }
    let mut search_path = vec![folder.path().to_owned(), emulator()];
    for (name, library) in nvrtcs {
        let own = folder.path().join(name);
        std::fs::remove_file(&own).unwrap();
        // The stand-in takes its version from its name, so each needs a copy. A real one needs its folder.
        match library.starts_with(emulator()) {
            true => drop(std::fs::copy(library, own).unwrap()),
            false => std::os::unix::fs::symlink(library, own).unwrap(),
        }
        search_path.push(library.parent().unwrap().into());
    }
    let search_path = std::env::join_paths(search_path).unwrap().into_string().unwrap();
    let inherited = std::env::var("LD_LIBRARY_PATH").unwrap();
    let variables = [
        ("LD_LIBRARY_PATH", &*format!("{search_path}:{inherited}")),
        ("TENSOR_CACHE_DIR", folder.path().to_str().unwrap()),
        ("EMULATOR_DRIVER", &driver.to_string()),
        ("EMULATOR_ARCHITECTURE", &gpu.to_string()),
    ];
    child.run("", &variables)
}

#[test]
#[ignore = "needs the emulator"]
fn nvrtc_is_matched_to_the_driver_and_the_gpu() {
    let child = Child::new(|_| {
        let device = Cuda::new(0)?;
        assert_eq!(net::cached(&mut Workspace::new(&device)?, &[2.0; 3])?.to_vec()?, [24690.0; 3]);
        Ok(format!("{device:?}"))
    });
    let (stand_in, all) = (emulator().join(NVRTC_13), &[NVRTC_11, NVRTC_12, NVRTC_13][..]);
    for (driver, gpu, installed, expected) in [
        (13000, 90, all, "compiler: NVRTC 13.99 for sm_90,"),
        (14010, 90, all, "compiler: NVRTC 13.99 for sm_90,"),
        (12020, 90, all, "compiler: NVRTC 12.4 for sm_90,"),
        (11040, 86, all, "compiler: NVRTC 11.8 for sm_86,"),
        (13000, 70, all, "compiler: NVRTC 12.4 for sm_70,"),
        (12080, 120, all, "compiler: NVRTC 12.4 for compute_90,"),
        (14000, 130, all, "compiler: NVRTC 13.99 for compute_120,"),
        (0, 90, all, "Device: the NVIDIA driver (libcuda) was not found; install it, or use `Cpu::new()`"),
        (11020, 80, all, "Device: the NVIDIA driver supports CUDA 11.2; update it to one for 11.4 or later"),
        (13000, 90, &[], "Device: NVRTC (libnvrtc) was not found; install NVIDIA's `nvidia-cuda-nvrtc` wheel"),
        (11080, 75, &[], "install NVIDIA's `nvidia-cuda-nvrtc-cu11` wheel"),
        (12080, 90, &[NVRTC_13], "NVRTC 13.99 is newer than the driver; install NVIDIA's `nvidia-cuda-nvrtc-cu12`"),
        (13000, 61, &[NVRTC_13], "no longer supports so old a GPU; install NVIDIA's `nvidia-cuda-nvrtc-cu12`"),
        (12000, 120, &[NVRTC_12], "NVRTC 12.4 does not know the GPU, and its PTX needs a newer driver"),
    ] {
        let nvrtcs: Vec<_> = installed.iter().map(|&name| (name, &*stand_in)).collect();
        let got = outcome(&child, driver, gpu, &nvrtcs);
        assert!(got.contains(expected), "the driver {driver} and sm_{gpu} with {installed:?} give: {got}");
    }
}

/// The stand-in driver cannot run what it makes, so this goes as far as building a graph.
#[test]
#[ignore = "needs the emulator, and NVIDIA's NVRTC 11.8, 12.0 and 13.0 in REAL_NVRTCS"]
fn nvidias_own_versions_compile() {
    let child = Child::new(|_| {
        let device = Cuda::new(0)?;
        Workspace::<net::ManyTotal, _>::new(&device).map(|_| format!("{device:?}"))
    });
    let real: Vec<PathBuf> = std::env::split_paths(&std::env::var_os("REAL_NVRTCS").expect("it is set")).collect();
    let named: Vec<_> = real.iter().map(|path| (path.file_name().unwrap().to_str().unwrap(), &**path)).collect();
    for (driver, gpu, expected) in [
        (13000, 90, "NVRTC 13.0 for sm_90"),
        (13000, 61, "NVRTC 12.0 for sm_61"),
        (12080, 120, "NVRTC 12.0 for compute_90"),
        (11040, 87, "NVRTC 11.8 for sm_87"),
    ] {
        let got = outcome(&child, driver, gpu, &named);
        assert!(got.contains(&format!("compiler: {expected},")), "{got}");
    }
}

/// These are the names in NVIDIA's wheels for Windows.
#[test]
fn windows_finds_each_major_version() {
    assert_eq!(nvrtc_names::file_names(13, true)[..3], ["nvrtc64_130_0.dll", "nvrtc64_120_0.dll", "nvrtc64_112_0.dll"]);
    assert_eq!(nvrtc_names::file_names(12, true)[0], "nvrtc64_120_0.dll");
}
