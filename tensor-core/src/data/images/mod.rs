//! Pictures on disk.

mod classes;
mod decode;
mod files;
mod image_folder;
mod jpeg;
mod labels;
mod mask;
mod mask_folder;
mod orientation;
mod palette;
mod png_chunks;
mod transform;

pub use image_folder::ImageFolder;
pub use mask_folder::MaskFolder;
pub use transform::Transform;

use super::Unnamed;
use super::order::room_for;

/// The `image` crate aborts if an allocation fails, so a large one is tried here first.
fn check_memory(bytes: u64) -> Unnamed<()> {
    const LARGE: u64 = 64 << 20;
    // The compiler may leave out an allocation that nothing looks at.
    if bytes > LARGE && std::hint::black_box(bytes.try_into().ok().and_then(room_for::<u8>)).is_none() {
        return Err(format!("there is no memory for the {bytes} bytes that its pixels need").into());
    }
    Ok(())
}
