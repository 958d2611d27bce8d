//! The operations, layers and optimizers that are written in the language itself.

use super::{Function, ImplHeader, Struct};
use crate::origin::Origin;
use crate::syntax::tokens_of;
use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::LazyLock;
use syn::{ImplItem, Item};

const SOURCES: &[&str] = &[
    include_str!("../../library/activations.rs"),
    include_str!("../../library/arranging.rs"),
    include_str!("../../library/attention.rs"),
    include_str!("../../library/augmentation.rs"),
    include_str!("../../library/cache.rs"),
    include_str!("../../library/contraction.rs"),
    include_str!("../../library/convolution.rs"),
    include_str!("../../library/creation.rs"),
    include_str!("../../library/ctc.rs"),
    include_str!("../../library/cumulative.rs"),
    include_str!("../../library/diagonals.rs"),
    include_str!("../../library/distances.rs"),
    include_str!("../../library/division.rs"),
    include_str!("../../library/elementwise.rs"),
    include_str!("../../library/exponentials.rs"),
    include_str!("../../library/floats.rs"),
    include_str!("../../library/fourier.rs"),
    include_str!("../../library/indexing.rs"),
    include_str!("../../library/layers.rs"),
    include_str!("../../library/losses.rs"),
    include_str!("../../library/movement.rs"),
    include_str!("../../library/normalization.rs"),
    include_str!("../../library/optimizers.rs"),
    include_str!("../../library/patches.rs"),
    include_str!("../../library/pooling.rs"),
    include_str!("../../library/random.rs"),
    include_str!("../../library/recurrent.rs"),
    include_str!("../../library/reductions.rs"),
    include_str!("../../library/resizing.rs"),
    include_str!("../../library/sampling.rs"),
    include_str!("../../library/searching.rs"),
    include_str!("../../library/segments.rs"),
    include_str!("../../library/sorting.rs"),
    include_str!("../../library/special.rs"),
    include_str!("../../library/statistics.rs"),
    include_str!("../../library/streaming.rs"),
    include_str!("../../library/transformer.rs"),
    include_str!("../../library/trigonometry.rs"),
    include_str!("../../library/volumes.rs"),
    include_str!("../../library/warping.rs"),
];

/// A model uses few of the library's items, so each stays text until it is first needed.
pub struct Library {
    pub functions: BTreeMap<&'static str, Lazy<Function>>,
    pub structs: BTreeMap<&'static str, Lazy<Struct>>,
    /// The functions that a model calls as `onnx::name`.
    pub onnx: BTreeSet<&'static str>,
}

pub struct Lazy<T> {
    pub(super) is_public: bool,
    source: &'static str,
    parsed: OnceCell<Rc<T>>,
}

/// An item of the library, as text.
struct Entry {
    name: &'static str,
    source: &'static str,
    is_function: bool,
    is_public: bool,
    is_onnx: bool,
}

/// Parsed items hold spans, which last for one expansion. The text is searched only once in a process.
static ENTRIES: LazyLock<Vec<Entry>> = LazyLock::new(|| {
    let files = SOURCES.iter().map(|file| (file, false)).chain(tensor_onnx::LIBRARY.iter().map(|file| (file, true)));
    let sources = files.flat_map(|(file, is_onnx)| items(file).into_iter().map(move |item| (item, is_onnx)));
    let entry = |(source, is_onnx): (&'static str, bool)| {
        let is_opening = |line: &&str| ["pub ", "fn ", "struct "].iter().any(|word| line.starts_with(word));
        let opening = source.lines().find(is_opening)?;
        let (kind, rest) = opening.trim_start_matches("pub ").split_once(' ').expect("an item has a name");
        let name = rest.split(['(', '<', ';', ' ']).next().unwrap_or(rest);
        Some(Entry { name, source, is_function: kind == "fn", is_public: opening.starts_with("pub "), is_onnx })
    };
    let mut entries = Vec::from_iter(sources.filter_map(entry));
    entries.sort_by_key(|entry| entry.name);
    let twice =
        entries.array_windows().find(|[one, next]| one.name == next.name && one.is_function == next.is_function);
    assert_eq!(twice.map(|[entry, _]| entry.name), None, "an item is defined twice");
    entries
});

impl Library {
    pub fn read() -> Library {
        fn of_kind<T>(is_function: bool) -> BTreeMap<&'static str, Lazy<T>> {
            let lazy = |&Entry { name, source, is_public, is_onnx, .. }: &Entry| {
                (name, Lazy { is_public: is_public && !is_onnx, source, parsed: OnceCell::new() })
            };
            ENTRIES.iter().filter(|entry| entry.is_function == is_function).map(lazy).collect()
        }
        let onnx = ENTRIES.iter().filter(|entry| entry.is_onnx && entry.is_public).map(|entry| entry.name);
        Library { functions: of_kind(true), structs: of_kind(false), onnx: onnx.collect() }
    }

    pub fn public_structs(&self) -> impl Iterator<Item = &'static str> {
        self.structs.iter().filter(|(_, structure)| structure.is_public).map(|(name, _)| *name)
    }

    pub fn public_functions(&self) -> impl Iterator<Item = &'static str> {
        self.functions.iter().filter(|(_, function)| function.is_public).map(|(name, _)| *name)
    }
}

/// Splits a file into items at its blank lines. A struct's `impl` follows the struct, and stays with it.
fn items(file: &'static str) -> Vec<&'static str> {
    let gap = if file.contains("\r\n\r\n") { "\r\n\r\n" } else { "\n\n" };
    let (mut items, mut start) = (Vec::new(), 0);
    for (end, _) in file.match_indices(gap) {
        let next = &file[end + gap.len()..];
        if !next.starts_with(' ') && !next.starts_with("impl ") {
            items.push(&file[start..end]);
            start = end;
        }
    }
    items.push(&file[start..]);
    items
}

impl Lazy<Function> {
    pub fn get(&self) -> &Rc<Function> {
        self.parsed.get_or_init(|| {
            let item = syn::parse2(tokens_of(self.source)).expect("the library parses");
            Rc::new(Function::free(item, Origin::Library))
        })
    }
}

impl Lazy<Struct> {
    pub fn get(&self) -> &Rc<Struct> {
        self.parsed.get_or_init(|| {
            let file: syn::File = syn::parse2(tokens_of(self.source)).expect("the library parses");
            let Ok([Item::Struct(item), Item::Impl(block)]) = <[Item; 2]>::try_from(file.items) else {
                panic!("a struct of the library is followed by one `impl`")
            };
            let within = Rc::new(ImplHeader { generics: block.generics, self_ty: *block.self_ty });
            let methods = block.items.into_iter().filter_map(|member| match member {
                ImplItem::Fn(method) => Some(Rc::new(Function::method(method, Origin::Library, &within))),
                _ => None,
            });
            Rc::new(Struct { origin: Origin::Library, item, methods: methods.collect() })
        })
    }
}
