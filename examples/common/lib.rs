//! What several examples share.

pub mod mnist;
pub mod training;
