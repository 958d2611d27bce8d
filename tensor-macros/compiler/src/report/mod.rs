//! What a program can show of its plans: summaries for profiles, and tables to print and draw.

pub mod summary;
pub mod tables;
