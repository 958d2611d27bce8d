//! The two files in the folder `MODELS`, which `time.mjs` loads and calls.

use tensor_core::checkpoint::Checkpoint;
use tensor_core::prelude::*;

#[model]
mod net {
    #[onnx(concat!(env!("MODELS"), "/cnn.onnx"))]
    pub struct Cnn;

    impl Cnn {
        pub fn run(&self, image: Tensor![1, 1, 28, 28]) -> Tensor![1, 10] {
            self.forward(image)
        }
    }

    #[onnx(concat!(env!("MODELS"), "/minilm.onnx"))]
    pub struct MiniLm;

    impl MiniLm {
        pub fn run(&self, ids: Tensor![1, T <= 256]) -> Tensor![1, T, 384] {
            self.forward(ids as u32, ones([1, T]) as u32, zeros([1, T]) as u32)
        }
    }
}

/// Gives the start of the result for an input.
type Runner = Box<dyn FnMut(&[f32]) -> *const f32>;

/// Gives aligned room for so many bytes, which is never freed.
#[unsafe(no_mangle)]
pub extern "C" fn allocate(bytes: usize) -> *mut u32 {
    vec![0; bytes.div_ceil(4)].leak().as_mut_ptr()
}

/// # Safety
/// `file` has `length` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn open(is_cnn: bool, file: *const u8, length: usize) -> Box<Runner> {
    let (cpu, file) =
        (Cpu::new(), Checkpoint::from_bytes(unsafe { std::slice::from_raw_parts(file, length) }).unwrap());
    Box::new(if is_cnn {
        let (model, mut ws) = (net::Cnn::load(&cpu, &file).unwrap(), Workspace::new(&cpu).unwrap());
        Box::new(move |x| model.run(&mut ws, x).unwrap().as_slice().as_ptr())
    } else {
        let (model, mut ws) = (net::MiniLm::load(&cpu, &file).unwrap(), Workspace::new(&cpu).unwrap());
        Box::new(move |x| model.run(&mut ws, x).unwrap().as_slice().as_ptr())
    })
}

/// # Safety
/// `input` has `length` floats.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn run(runner: &mut Runner, input: *const f32, length: usize) -> *const f32 {
    runner(unsafe { std::slice::from_raw_parts(input, length) })
}
