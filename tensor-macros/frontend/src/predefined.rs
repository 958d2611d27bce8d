//! The names that mean something in every module.

use crate::builtins::Builtin;
use crate::declared::initialiser_names;
use crate::items::Items;
use std::collections::BTreeSet;

const OF_THE_LANGUAGE: &str = "Buffer DType Gradients None Option Param ScalarState Self State Tensor assert assert_eq \
                               bool core f32 f64 i32 i64 isize self std str u32 u8 usize";

pub fn names() -> BTreeSet<&'static str> {
    let library = Items::library().library;
    let written = library.public_functions().chain(library.public_structs());
    OF_THE_LANGUAGE.split(' ').chain(initialiser_names()).chain(Builtin::public_names()).chain(written).collect()
}
