//! The opaque kernels. Each implements `graph::opaque::Routine`, and no pass knows any of them.

mod attention;

pub use attention::Attention;
