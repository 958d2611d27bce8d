//! The names that mean something in every module.

use crate::builtins::BUILTINS;
use crate::declared::initialiser_names;
use crate::imports::Predefined;
use crate::items::Items;
use std::collections::BTreeSet;

const OF_THE_LANGUAGE: &str = "Buffer DType Gradients None Option Param ScalarState Self State Tensor assert assert_eq \
                               bool core f32 f64 i32 i64 isize self std str u32 u8 usize";

pub fn names() -> Predefined {
    let library = Items::library().library;
    let written = library.public_functions().chain(library.public_structs());
    let of_the_library: BTreeSet<&str> = BUILTINS.public_names().chain(written).collect();
    let initialisers = initialiser_names().into_iter().filter(|name| !of_the_library.contains(name));
    Predefined { of_the_language: OF_THE_LANGUAGE.split(' ').chain(initialisers).collect(), of_the_library }
}
