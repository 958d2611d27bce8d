//! Pictures on disk.

mod decode;
mod files;
mod image_folder;
mod mask;
mod mask_folder;
mod transform;

pub use image_folder::ImageFolder;
pub use mask_folder::MaskFolder;
pub use transform::Transform;
