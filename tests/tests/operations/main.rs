//! Each operation, with its gradients. `fixtures/make.py` reads the cases that PyTorch checks, so keep to one a line,
//! and run it after a change.

mod attention;
mod basic;
mod expanded;
mod fusion;
#[cfg(feature = "cuda")]
mod grids;
mod images;
mod sequences;
