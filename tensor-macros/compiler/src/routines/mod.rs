//! The opaque kernels. Each implements `graph::opaque::Routine`, and passes know no more of a call than that.

mod attention;
mod round_groups;

pub use attention::Attention;
pub(crate) use round_groups::RoundGroups;
