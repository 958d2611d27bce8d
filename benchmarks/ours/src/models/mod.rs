//! The networks that several programs use, beside those of `tensor-models`. Only a program's own entry points are
//! compiled into kernels.

mod classifiers;
mod depthwise;
mod elementwise;
mod kinks;
mod recurrent;
mod transformer;
mod volumes;

pub use classifiers::{cnn, mlp};
pub use depthwise::mobilenet;
pub use elementwise::chain;
pub use kinks::kinked;
pub use recurrent::lstm;
pub use transformer::gpt;
pub use volumes::unet3d;
