//! Chooses an NVRTC that suits the driver and the GPU, compiles CUDA C with it, and keeps the results on disk.
//!
//! An entry's name is a hash of the source, the options and NVRTC's version. It holds a hash of the
//! image and then the image, so that a damaged one is noticed and rebuilt.

use super::library::Version;
use super::nvrtc::{Format, Nvrtc};
use super::nvrtc_names::file_names;
use crate::error::{Result, fail};
use sha2::{Digest, Sha256};
use std::fmt;
use std::io::Write;
use std::path::{Path, PathBuf};

pub(super) struct Compiler {
    nvrtc: &'static Nvrtc,
    format: Format,
    /// What it compiles for, with 90 for `sm_90`. For PTX that is older than the GPU.
    pub architecture: i32,
}

impl Compiler {
    /// The newest NVRTC that makes cubins for the GPU's architecture, or else the newest whose PTX the driver can read.
    pub fn find(driver: Version, gpu: i32) -> Result<Compiler> {
        let (mut for_ptx, mut objections) = (None, Vec::new());
        for nvrtc in file_names(driver.major, cfg!(windows)).iter().filter_map(|name| Nvrtc::open(name)) {
            let nearest = nvrtc.architectures.iter().copied().filter(|&architecture| architecture <= gpu).max();
            let mut object = |objection| objections.push(format!("NVRTC {} {objection}", nvrtc.version));
            match nearest {
                _ if nvrtc.version.major > driver.major => object("is newer than the driver"),
                None => object("no longer supports so old a GPU"),
                Some(architecture) if architecture == gpu => {
                    return Ok(Compiler { nvrtc, format: Format::Cubin, architecture });
                }
                Some(_) if nvrtc.version > driver => object("does not know the GPU, and its PTX needs a newer driver"),
                Some(architecture) => _ = for_ptx.get_or_insert(Compiler { nvrtc, format: Format::Ptx, architecture }),
            }
        }
        if let Some(compiler) = for_ptx {
            return Ok(compiler);
        }
        // CUDA 12 dropped the GPUs before `sm_50`, and 13 those before `sm_75`.
        let wheel = match (driver.major, gpu) {
            (..12, _) | (_, ..50) => "nvidia-cuda-nvrtc-cu11",
            (12, _) | (_, ..75) => "nvidia-cuda-nvrtc-cu12",
            _ => "nvidia-cuda-nvrtc",
        };
        objections.sort();
        objections.dedup();
        let problem = match objections.join(", and ") {
            objections if objections.is_empty() => "NVRTC (libnvrtc) was not found".into(),
            objections => format!("no NVRTC suits an sm_{gpu} GPU with a driver for CUDA {driver}: {objections}"),
        };
        fail!(
            Device,
            "{problem}; install NVIDIA's `{wheel}` wheel or the CUDA toolkit of that version, \
             and put its library folder on LD_LIBRARY_PATH (PATH on Windows)"
        )
    }

    /// A loadable image of all the kernels in `source`, which may use the templates.
    pub fn compile(&self, source: &str, tf32: bool) -> Result<Vec<u8>> {
        let (constants, templates) = (tensor_abi::cuda::CONSTANTS, tensor_kernels::cuda::TEMPLATES);
        let source = format!("constexpr bool ALLOW_TF32 = {tf32};\n{constants}{templates}\n{source}");
        // Without contraction a value is the same in every kernel that computes it, which comparisons rely on.
        // NVRTC takes a generic lambda for host code, unless the device is the default.
        let target = format!("--gpu-architecture={}", self.target());
        let options = [&target, "--std=c++17", "--fmad=false", "-default-device"].map(String::from);
        let key = Sha256::digest(format!("{} {options:?} {source}", self.nvrtc.version));
        let path =
            cache_folder().map(|folder| folder.join(key.iter().map(|byte| format!("{byte:02x}")).collect::<String>()));

        if let Some(image) = path.as_deref().and_then(read_entry) {
            return Ok(image);
        }
        let image = self.nvrtc.compile(&source, &options, self.format)?;
        // A cache that cannot be written costs only time.
        let _ = path.map(|path| write_entry(&path, &image));
        Ok(image)
    }

    /// The major version of CUDA that suits this driver and GPU.
    pub fn cuda_major(&self) -> i32 {
        self.nvrtc.version.major
    }

    fn target(&self) -> String {
        match self.format {
            Format::Cubin => format!("sm_{}", self.architecture),
            Format::Ptx => format!("compute_{}", self.architecture),
        }
    }
}

impl fmt::Debug for Compiler {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "NVRTC {} for {}", self.nvrtc.version, self.target())
    }
}

fn cache_folder() -> Option<PathBuf> {
    std::env::var_os("TENSOR_CACHE_DIR").map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("tensor-core")))
}

fn read_entry(path: &Path) -> Option<Vec<u8>> {
    let bytes = std::fs::read(path).ok()?;
    let (hash, image) = bytes.split_first_chunk::<32>()?;
    (Sha256::digest(image)[..] == hash[..]).then(|| image.to_vec())
}

fn write_entry(path: &Path, image: &[u8]) -> std::io::Result<()> {
    let folder = path.parent().expect("an entry is in a folder");
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&[&Sha256::digest(image)[..], image].concat())?;
    file.persist(path).map(drop).map_err(|error| error.error)
}
