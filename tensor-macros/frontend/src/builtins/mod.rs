//! The operations that the language cannot write for itself. All others are in `library/`.

mod attention;
mod creation;
mod integers;
mod json;
mod lists;
mod ordering;
mod placement;
mod shapes;
mod subscripts;
mod tensors;
mod training;
mod windows;

use crate::eval::{Builtins, Evaluator};
use crate::items::Items;
use crate::origin::Origin;

pub static BUILTINS: Builtins = Builtins {
    public: &[
        creation::PUBLIC,
        integers::PUBLIC,
        json::PUBLIC,
        lists::PUBLIC,
        placement::PUBLIC,
        shapes::PUBLIC,
        tensors::PUBLIC,
        training::PUBLIC,
    ],
    for_the_library: &[
        attention::FOR_THE_LIBRARY,
        creation::FOR_THE_LIBRARY,
        integers::FOR_THE_LIBRARY,
        ordering::FOR_THE_LIBRARY,
        placement::FOR_THE_LIBRARY,
        subscripts::FOR_THE_LIBRARY,
        tensors::FOR_THE_LIBRARY,
        windows::FOR_THE_LIBRARY,
    ],
    for_blocks: &[lists::PUBLIC, training::PUBLIC],
};

/// An evaluator of the whole language, which first looks names up in the module `origin`.
pub fn evaluator(items: &Items, origin: Origin) -> Evaluator<'_> {
    Evaluator::new(items, &BUILTINS, origin)
}
