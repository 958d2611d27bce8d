//! The functions that the host calls: `f`, which leaves tensors in the workspace, and `f_into`.

use super::entry::{camel_case, marker, tensor_results};
use super::{element_type, local};
use crate::hosts::Address;
use crate::origin::Origin;
use crate::signature::{Outcome, ParameterKind, Signature, TensorShape};
use crate::syntax::docs;
use crate::trace::Entry;
use proc_macro2::{Ident, Literal, TokenStream};
use quote::{format_ident, quote};
use std::collections::HashSet;
use tensor_abi::WORDS;
use tensor_compiler::size::Size;

pub fn methods(entry: &Entry) -> TokenStream {
    let signature = &entry.signature;
    let (marker, visibility) = (marker(signature), signature.visibility());
    let marker_docs = format!("Names `{}` in the type of its workspace.", signature.path());
    let mut functions = function(entry, Form::Plain);
    if !tensor_results(signature).is_empty() {
        functions.extend(function(entry, Form::Into));
    }
    if let Some(host) = signature.host.as_ref().map(|host| &host.name) {
        functions = quote!(impl<Dev: ::tensor_core::Device> #host<Dev> { #functions });
    }
    quote! {
        #[doc = #marker_docs]
        #[derive(Debug)]
        #visibility enum #marker {}
        impl ::tensor_core::Entry for #marker {}
        #functions
    }
}

/// Where a generated function puts its tensor results.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    /// `f` leaves them in the workspace.
    Plain,
    /// `f_into` writes them to the caller's tensors.
    Into,
}

/// The parts of a generated function that grow with each parameter.
#[derive(Default)]
struct Parts {
    generics: Vec<TokenStream>,
    /// Each axis's type parameter, and the size that it must have.
    axes: Vec<(Ident, Size)>,
    parameters: Vec<TokenStream>,
    setup: Vec<TokenStream>,
    words: usize,
    states: Vec<TokenStream>,
    inputs: Vec<Ident>,
    /// The buffers in which the call writes something that a table may follow from.
    changed_buffers: HashSet<usize>,
}

fn function(Entry { signature, body }: &Entry, form: Form) -> TokenStream {
    let (ws, words, dims, inputs) = (local("ws"), local("words"), local("dims"), local("inputs"));
    let (private, marker) = (quote!(::tensor_core::__private), marker(signature));
    let written = body.iter().flat_map(|body| body.graph.writes.iter().map(|write| &body.graph.storages[write.0]));
    let changed_buffers = written.filter(|storage| storage.is_steady).map(|storage| storage.buffer).collect();
    let mut parts = Parts { changed_buffers, ..Parts::default() };
    signature.parameters.iter().for_each(|parameter| parts.add(&parameter.name, &parameter.kind));
    let receiver = signature.host.is_some().then(|| parts.parameters.remove(0)).into_iter();

    let mut outputs = Vec::new();
    for (position, (name, shape)) in tensor_results(signature).into_iter().enumerate() {
        if form == Form::Into {
            let (out, element, axes) = (local(&name), element_type(shape.dtype), parts.axes(&local(&name), shape));
            parts.parameters.push(quote!(#out: &mut (impl ::tensor_core::Output<Dev, #element, #axes> + ?Sized)));
            outputs.push(quote!(#ws.output_into(#position, &#dims, #out)?));
        } else {
            outputs.push(quote!(#ws.output(#position)));
        }
    }
    let (mut tensors, mut scalars) = (0usize.., body.iter().flat_map(|body| &body.result_words));
    let (mut types, mut values) = (Vec::new(), Vec::new());
    for outcome in &signature.results {
        match outcome {
            Outcome::Scalar(dtype) => {
                let (element, word) = (element_type(*dtype), scalars.next());
                types.push(quote!(#element));
                values.push(quote!(#private::from_word(#words[#word])));
            }
            Outcome::Tensor(shape) if form == Form::Plain => {
                let (element, shape, position) = (element_type(shape.dtype), result_shape(shape), tensors.next());
                types.push(quote!(::tensor_core::View<'ws, #shape, #element, Dev>));
                values.push(quote!(#ws.view(#position, &#dims)));
            }
            Outcome::Tensor(_) => {}
        }
    }
    let is_tuple = types.len() != 1 || (signature.returns_tuple && form == Form::Plain);
    let [result, value] =
        [types, values].map(|items| if is_tuple { quote!((#(#items,)*)) } else { quote!(#(#items)*) });

    let Parts { generics, parameters, setup, states, inputs: input_list, .. } = parts;
    let statements = body.as_ref().map_or(quote!(unreachable!()), |body| {
        let (word_count, buffer_count, dim_count) =
            (body.interface.words, body.interface.buffers, signature.dims.len());
        let (positions, outputs_name) = (0..input_list.len(), local("outputs"));
        let labels = input_list.iter().map(Ident::to_string);
        quote! {
            let mut #words = [0u32; #word_count];
            #(#setup)*
            let #inputs = [#(#private::Source::argument(&#input_list, #labels)),*];
            let #dims = #private::bind::<#dim_count>(<#marker as #private::Compiled>::info(), &#inputs)?;
            unsafe {
                let #outputs_name = [#(#ws.input(#positions, &#input_list, #inputs[#positions].buffer)?,)* #(#outputs),*];
                #ws.run::<#buffer_count>(&#dims, &mut #words, &[#(#states),*], &#outputs_name)?;
                Ok(#value)
            }
        }
    });

    let written = &signature.function;
    let (name, visibility) = (&written.signature.ident, signature.visibility());
    let (name, docs) = match form {
        Form::Into => (format_ident!("{name}_into", span = name.span()), into_docs(signature)),
        Form::Plain => (name.clone(), docs(&written.attributes)),
    };
    let device = signature.host.is_none().then(|| quote!(Dev: ::tensor_core::Device,));
    quote! {
        #docs
        #[inline]
        #visibility fn #name<'ws, #device #(#generics),*>(
            #(#receiver,)* #ws: &'ws mut ::tensor_core::Workspace<#marker, Dev>, #(#parameters),*
        ) -> ::tensor_core::Result<#result> {
            #statements
        }
    }
}

fn into_docs(signature: &Signature) -> TokenStream {
    let text =
        format!("As `{}`, but writes its tensors straight into the caller's.", signature.function.signature.ident);
    quote!(#[doc = #text])
}

impl Parts {
    fn add(&mut self, name: &Ident, kind: &ParameterKind) {
        let (private, words, label) = (quote!(::tensor_core::__private), local("words"), name.to_string());
        match kind {
            ParameterKind::Tensor(shape) => {
                let (element, axes) = (element_type(shape.dtype), self.axes(name, shape));
                self.parameters.push(quote!(#name: impl ::tensor_core::Input<Dev, #element, #axes>));
                self.inputs.push(name.clone());
            }
            ParameterKind::Scalar(dtype) => {
                let (element, position) = (element_type(*dtype), self.words);
                self.parameters.push(quote!(#name: #element));
                self.setup.push(quote!(#words[#position] = #private::to_word(#name);));
                self.words += 1;
            }
            ParameterKind::Block { host, mutable } => {
                self.check_identity(&host.address, quote!(::tensor_core::Cpu));
                let (host, mutable) = (&host.address.path, mutable.then(|| quote!(mut)));
                self.parameters.push(if name == "self" {
                    quote!(&#mutable #name)
                } else {
                    quote!(#name: &#mutable #host<Dev>)
                });
                let changes = self.changed_buffers.contains(&(WORDS + 1 + self.states.len()));
                self.states.push(quote!(#private::Stored::store(#name).buffer_for_a_call(#label, #changes)));
            }
            ParameterKind::Optimizer { optimizer, host } => {
                let (optimizer_type, model) = (&optimizer.address.path, &host.address.path);
                self.check_identity(&host.address, quote!(::tensor_core::Cpu));
                self.check_identity(&optimizer.address, quote!(#model<::tensor_core::Cpu>));
                let state = local(&format!("state{}", self.states.len()));
                let (first, count) = (self.words, optimizer.words_for(host));
                self.parameters.push(quote!(#name: &mut #optimizer_type<#model<Dev>>));
                self.setup.push(quote!(let #state = #name.__prepare(&mut #words[#first..][..#count])?;));
                self.states.extend((0..optimizer.states.len()).map(|kind| quote!(#state.buffer(#kind, #label))));
                self.words += count;
            }
            ParameterKind::Gradients { host, mutable } => {
                self.check_identity(&host.address, quote!(::tensor_core::Cpu));
                let (model, mutable) = (&host.address.path, mutable.then(|| quote!(mut)));
                self.parameters.push(quote!(#name: &#mutable ::tensor_core::Gradients<#model<Dev>>));
                self.states.push(quote!(#name.__buffer(#label)));
            }
        }
    }

    /// Asserts that an imported type is the one whose source was read. rustc resolves the name separately, so host code
    /// could give it to another type, and the kernels would then read the wrong layout.
    fn check_identity(&mut self, Address { origin, path, id }: &Address, argument: TokenStream) {
        if let Origin::Imported(_) = origin {
            let message = format!("`{path}` is not the type that the model imported under this name");
            self.setup.push(quote!(
                const _: () = ::core::assert!(<#path<#argument>>::__ID == #id, #message);
            ));
        }
    }

    /// Declares a type parameter for each axis, and gives their tuple. A bound for each axis gives
    /// errors in plain numbers.
    fn axes(&mut self, name: &Ident, shape: &TensorShape) -> TokenStream {
        let first = self.axes.len();
        for (position, size) in shape.sizes.iter().enumerate() {
            let (axis, bound) = (format_ident!("{}Axis{position}", camel_case(name)), size.bound() as usize);
            let (limit, listed) =
                (Literal::usize_unsuffixed(bound), Literal::usize_unsuffixed(bound.next_power_of_two()));
            let bounds = if size.as_constant().is_some() {
                quote!(::tensor_core::shape::Is<#limit>)
            } else {
                // typenum lists all numbers up to 1024, and beyond that the powers of two.
                let listed = if bound <= 1024 { &limit } else { &listed };
                let twins = self.axes.iter().filter(|(_, other)| other == size).map(|(twin, _)| twin);
                quote!(::tensor_core::shape::AtMost<#limit, #listed> #(+ ::tensor_core::shape::SameAs<#twins>)*)
            };
            self.generics.push(quote!(#axis: #bounds));
            self.axes.push((axis, size.clone()));
        }
        let axes = self.axes[first..].iter().map(|(axis, _)| axis);
        quote!((#(#axes,)*))
    }
}

fn result_shape(shape: &TensorShape) -> TokenStream {
    let dims = shape.sizes.iter().map(|size| {
        let (bound, kind) = (
            Literal::i64_unsuffixed(size.bound()),
            if size.as_constant().is_some() { quote!(Const) } else { quote!(Bounded) },
        );
        quote!(::tensor_core::shape::#kind<#bound>)
    });
    quote!((#(#dims,)*))
}
