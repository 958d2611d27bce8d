//! What several examples share.

pub mod mnist;
pub mod pretrained;
pub mod training;
