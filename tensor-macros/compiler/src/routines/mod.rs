//! The opaque kernels. Each implements `graph::opaque::Routine`, and passes know no more of a call than that.

mod attention;
mod cutoff;
mod foreign;
mod round_groups;
mod sort;

pub(crate) use attention::fuse_attention;
pub use attention::{Attention, CachedAttention};
pub use cutoff::Cutoff;
pub use foreign::Foreign;
pub(crate) use round_groups::RoundGroups;
pub use sort::sorted_positions;
