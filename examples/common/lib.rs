//! What several examples share.

pub mod hub;
pub mod mnist;
pub mod pretrained;
pub mod training;
