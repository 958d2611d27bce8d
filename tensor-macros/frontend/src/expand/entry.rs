//! An entry point's constant table: its compiled program, and what each call must be checked against.

use crate::diagnostic::{Fault, Report};
use crate::signature::{Outcome, ParameterKind, Signature, TensorShape};
use crate::syntax::tokens_of;
use crate::trace::{Body, Entry, Traced};
use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};
use std::collections::HashSet;
use syn::ext::IdentExt;
use tensor_abi::ALIGNMENT;
use tensor_compiler::compile;
use tensor_compiler::emit::cpu::{Emitter, size_function};
use tensor_compiler::emit::cuda;
use tensor_compiler::graph::{Role, Storage};
use tensor_compiler::size::{ShapeText, Size};
use tensor_compiler::target::{CPU, CUDA};

/// The type that names an entry point: `MlpTrain` for `Mlp::train`, and `Chain` for `chain`.
pub fn marker(signature: &Signature) -> Ident {
    marker_name(signature.host.as_ref().map(|host| &host.name), &signature.function.signature.ident)
}

pub fn marker_name(host: Option<&Ident>, function: &Ident) -> Ident {
    let host = host.map(Ident::to_string).unwrap_or_default();
    format_ident!("{host}{}", camel_case(function), span = function.span())
}

pub fn camel_case(name: &Ident) -> String {
    let capitalised =
        |word: &str| word.chars().take(1).flat_map(char::to_uppercase).chain(word.chars().skip(1)).collect::<String>();
    let camel: String = name.unraw().to_string().split('_').map(capitalised).collect();
    if camel.starts_with(char::is_alphabetic) && camel != "Self" { camel } else { format!("Entry{camel}") }
}

/// Reports each entry point whose type would have the name of another.
pub fn check_names(traced: &mut Traced, report: &mut Report) {
    let optimizers = traced.optimizers.iter().map(|optimizer| &optimizer.declaration.item.ident);
    let mut taken: HashSet<Ident> = traced.hosts.iter().map(|host| &host.name).chain(optimizers).cloned().collect();
    taken.extend(traced.optimizers.iter().map(|optimizer| super::group::name(optimizer)));
    traced.entries.retain(|Entry { signature, .. }| {
        let name = marker(signature);
        let message = format!(
            "the workspace of `{}` is a `Workspace<{name}>`, but that name is taken; rename one",
            signature.path()
        );
        taken.insert(name) || report.keep(Err::<(), _>(Fault::from(message).at(signature.place()))).is_some()
    });
}

/// The entry point's `Compiled` impl, which goes in the module of kernels.
pub fn table(Entry { signature, body }: &Entry, emitter: &mut Emitter, with_cuda: bool) -> TokenStream {
    let marker = marker(signature);
    let Tables { info, statics, descriptions } = match body {
        Some(body) => tables(signature, body, emitter, with_cuda),
        None => {
            return quote! {
                unsafe impl Compiled for super::#marker {
                    const BYTES: usize = 0;
                    fn info() -> &'static EntryInfo { unreachable!() }
                    fn descriptions() -> &'static [Description] { unreachable!() }
                }
            };
        }
    };
    let count = descriptions.len();
    quote! {
        const _: () = {
            #statics
            static INFO: EntryInfo = #info;
            unsafe impl Compiled for super::#marker {
                const BYTES: usize = INFO.result_bytes + INFO.arena_bytes + INFO.program.scratch_bytes;
                #[inline(always)]
                fn info() -> &'static EntryInfo { &INFO }
                #[inline]
                fn descriptions() -> &'static [Description] {
                    static DESCRIPTIONS: [Description; #count] = [#(#descriptions),*];
                    &DESCRIPTIONS
                }
            }
        };
    }
}

struct Tables {
    /// An `EntryInfo`.
    info: TokenStream,
    /// A `Description` for each back end that is built.
    descriptions: Vec<TokenStream>,
    /// The items that `info` and `descriptions` refer to.
    statics: TokenStream,
}

fn tables(
    signature: &Signature,
    body @ Body { graph, interface, result_words, .. }: &Body,
    emitter: &mut Emitter,
    with_cuda: bool,
) -> Tables {
    let targets = if with_cuda && graph.runs_on(CUDA.backend) { &[&CPU, &CUDA][..] } else { &[&CPU] };
    let plans: Vec<_> = targets.iter().map(|target| compile(graph, target)).collect();
    let function = |size: &Size| tokens_of(&size_function(size, signature.dims.len()));
    let needed_64_bits = emitter.needs_64_bits();
    let program = tokens_of(&emitter.program(&plans[0], signature.dims.len()));
    let needs_64_bits = emitter.needs_64_bits() != needed_64_bits
        || !graph.requirements.iter().all(|requirement| requirement.slack.fits_32_bits());
    let name = signature.path();
    let dims = signature.dims.iter().map(|dim| {
        let (name, bound) = (&dim.name, dim.bound as usize);
        quote!(DimInfo { name: #name, bound: #bound })
    });
    let requirements = graph.requirements.iter().map(|requirement| {
        let (excess, rule) = (function(&-&requirement.slack), &requirement.rule);
        quote!(Requirement { excess: #excess, rule: #rule })
    });

    let extent = |size: &Size| match (size.as_constant(), size.as_scaled_dim()) {
        (Some(fixed), _) => tokens_of(&format!("Extent::Fixed({fixed})")),
        (_, Some((dim, scale @ 1.., offset))) => {
            tokens_of(&format!("Extent::Scaled {{ dim: {}, scale: {scale}, offset: {offset} }}", dim.index))
        }
        _ => tokens_of(&format!("Extent::Derived({})", size_function(size, signature.dims.len()))),
    };
    let place = signature.function.signature.ident.span();
    let mut descriptions =
        vec![super::description::table(&plans[0], place, quote!(ROUTINES), emitter.routines(), extent)];
    let inspection = super::inspection::table(body, &plans, &marker(signature), extent);
    let tensor = |name: String, shape: &TensorShape, offset: usize| {
        let declared = ShapeText(&shape.sizes).to_string();
        let sizes = shape.sizes.iter().map(extent);
        let dims: u64 = signature
            .dims
            .iter()
            .filter(|dim| shape.sizes.iter().any(|size| size.mentions(dim)))
            .map(|dim| 1 << dim.index)
            .sum();
        let (element_bytes, most_bytes) = (shape.dtype.bytes(), shape.bytes());
        quote! {
            TensorInfo {
                name: #name,
                declared: #declared,
                sizes: &[#(#sizes),*],
                dims: #dims,
                element_bytes: #element_bytes,
                most_bytes: #most_bytes,
                offset: #offset,
            }
        }
    };
    let inputs = signature.parameters.iter().filter_map(|parameter| match &parameter.kind {
        ParameterKind::Tensor(shape) => Some(tensor(parameter.name.to_string(), shape, 0)),
        _ => None,
    });
    let (mut outputs, mut result_bytes) = (Vec::new(), 0);
    for (name, shape) in tensor_results(signature) {
        outputs.push(tensor(name, shape, result_bytes));
        result_bytes += shape.bytes().next_multiple_of(ALIGNMENT);
    }
    let (random_words, guard_messages) = (&interface.random_words, &interface.guard_messages);
    let (buffers, words, writes_words) =
        (interface.buffers, interface.words, result_words.len() + graph.guards.len() > 0);
    let counts = cuda::Counts { buffers, dims: signature.dims.len() };
    let (mut cuda, mut statics, arena_bytes) = (quote!(None), TokenStream::new(), plans[0].arena_bytes);
    if let Some(plan) = plans.get(1) {
        let program = cuda::program(plan, counts);
        descriptions.push(super::description::table(plan, place, quote!(CUDA_SOURCE), &program.routines(), extent));
        let source = &program.source;
        (cuda, statics) =
            (cuda_program(&program, plan.arena_bytes, counts.dims), quote!(static CUDA_SOURCE: &str = #source;));
    }
    let tensors = graph.storages.iter().filter(|storage| storage.role == Role::Input).map(Storage::bytes);
    let too_wide =
        || super::error_with_32_bits(&format!("`{name}` has positions that a target of 32 bits cannot count"));
    statics.extend(
        super::fits_the_target(&name, tensors.fold(result_bytes + arena_bytes, usize::max))
            .or_else(|| needs_64_bits.then(too_wide)),
    );
    let info = quote! {
        EntryInfo {
            name: #name,
            program: #program,
            cuda: #cuda,
            buffers: #buffers,
            words: #words,
            writes_words: #writes_words,
            result_bytes: #result_bytes,
            arena_bytes: #arena_bytes,
            dims: &[#(#dims),*],
            requirements: &[#(#requirements),*],
            inputs: &[#(#inputs),*],
            outputs: &[#(#outputs),*],
            random_words: &[#(#random_words),*],
            guard_messages: &[#(#guard_messages),*],
            inspection: #inspection,
        }
    };
    Tables { info, descriptions, statics }
}

fn cuda_program(
    program @ cuda::Program { kernels, launches, loops, .. }: &cuda::Program,
    arena_bytes: usize,
    dims: usize,
) -> TokenStream {
    let launch = |cuda::Launch { step, kernel, blocks, phase, places }: &cuda::Launch| {
        let places: String = places.iter().map(|place| format!("cuda::{place:?},")).collect();
        format!(
            "cuda::Launch {{ step: {step}, kernel: {kernel}, blocks: {blocks}, phase: {phase}, places: &[{places}] }},"
        )
    };
    let launches = tokens_of(&launches.iter().map(launch).collect::<String>());
    let (lengths, positions) = program.lengths();
    let repetition = |(cuda::Loop { launches, .. }, position): (&cuda::Loop, usize)| {
        format!("cuda::Loop {{ launches: {launches:?}, length: {position} }},")
    };
    let loops = tokens_of(&loops.iter().zip(positions).map(repetition).collect::<String>());
    let length = |length: &Size| {
        let (bound, is_fixed, at) = (length.bound(), length.as_constant().is_some(), size_function(length, dims));
        format!("cuda::Length {{ bound: {bound}, is_fixed: {is_fixed}, at: {at} }},")
    };
    let lengths = tokens_of(&lengths.into_iter().map(length).collect::<String>());
    quote! {
        Some(&cuda::Program {
            source: CUDA_SOURCE,
            arena_bytes: #arena_bytes,
            kernels: #kernels,
            launches: &[#launches],
            loops: &[#loops],
            lengths: &[#lengths],
        })
    }
}

/// The tensor results, each with the name of its argument in the `_into` method.
pub fn tensor_results(signature: &Signature) -> Vec<(String, &TensorShape)> {
    let shapes: Vec<&TensorShape> = signature
        .results
        .iter()
        .filter_map(|outcome| if let Outcome::Tensor(shape) = outcome { Some(shape) } else { None })
        .collect();
    let name = |position: usize| if shapes.len() == 1 { "out".into() } else { format!("out{position}") };
    shapes.iter().enumerate().map(|(position, shape)| (name(position), *shape)).collect()
}
