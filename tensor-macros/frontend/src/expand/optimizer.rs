//! An optimizer's host type: its hyperparameters as public fields, and its state.

use super::{float, group, local, model};
use crate::hosts::{Optimizer, Setting, Word};
use crate::syntax::{attribute_values, docs};
use proc_macro2::TokenStream;
use quote::{ToTokens, quote};

pub fn host_type(optimizer: &Optimizer) -> TokenStream {
    let (item, id) = (&optimizer.declaration.item, optimizer.address.id);
    let (name, visibility, type_docs, label) = (&item.ident, &item.vis, docs(&item.attrs), item.ident.to_string());
    let fields = optimizer.settings.iter().map(|Setting { field, name, .. }| {
        let (docs, ty) = (docs(&field.attrs), &field.ty);
        quote!(#docs pub #name: #ty,)
    });
    let states = optimizer.states.iter().map(|state| {
        let (name, is_scalar) = (&state.name, state.is_scalar);
        let if_absent = state.if_absent.map(float).map_or(quote!(None), |value| quote!(Some(#value)));
        quote!(StateInfo { name: #name, is_scalar: #is_scalar, if_absent: #if_absent })
    });

    let (words, state, section) = (local("words"), local("state"), local("section"));
    let (mut infos, mut encoded, mut decoded) = (Vec::new(), Vec::new(), Vec::new());
    for setting in &optimizer.settings {
        let (field, mut parts) = (&setting.name, Vec::new());
        for (index, &Word { dtype, default }) in setting.words.iter().enumerate() {
            let (position, part) = (infos.len(), syn::Index::from(index));
            let (path, label) = if setting.is_tuple {
                (quote!(#field.#part), format!("{field}.{index}"))
            } else {
                (quote!(#field), field.to_string())
            };
            // A negative integer's word is its two's complement, where `as u32` alone would give zero.
            let default = if dtype.is_float() { (default as f32).to_bits() } else { default as i64 as u32 };
            let dtype = model::dtype(dtype);
            infos.push(quote!(SettingInfo { name: #label, dtype: #dtype, default: #default }));
            encoded.push(quote!(::tensor_core::__private::to_word(self.#path)));
            parts.push(quote!(::tensor_core::__private::from_word(#words[#position])));
        }
        decoded.push(if setting.is_tuple { quote!((#(#parts,)*)) } else { quote!(#(#parts)*) });
    }
    let (count, names): (_, Vec<_>) = (infos.len(), optimizer.settings.iter().map(|setting| &setting.name).collect());
    let types = optimizer.settings.iter().map(|setting| &setting.field.ty);
    let (group, group_type) = (group::name(optimizer), group::host_type(optimizer));
    let rate = group::rate_word(optimizer).map_or(quote!(None), |word| quote!(Some(#word)));
    let lr = group::rate_word(optimizer).map_or(quote!(None), |_| quote!(Some(&mut self.lr)));
    let rules = item.attrs.iter().filter(|attribute| attribute.path().is_ident("requires"));
    let checks = rules.flat_map(|attribute| attribute_values(attribute).unwrap_or_default()).map(|rule| {
        let text = rule.to_token_stream().to_string().replace("! ", "!");
        quote!(if !(#rule) { return Some(#text); })
    });

    quote! {
        #group_type

        #type_docs
        #[derive(Debug)]
        #visibility struct #name<M: ::tensor_core::Model> {
            #(#fields)*
            __state: ::tensor_core::__private::OptimizerState<M, #group>,
        }

        impl<M: ::tensor_core::Model> #name<M> {
            #[doc(hidden)]
            pub const __ID: u64 = #id;

            /// An optimizer for `model`, with the default hyperparameters and no steps taken.
            ///
            /// # Errors
            /// If the device has no memory for the state.
            pub fn new(model: &M) -> ::tensor_core::Result<Self> {
                ::tensor_core::__private::OptimizerState::new(Self::__info(), model).map(Self::__assemble)
            }

            /// An optimizer for `model`, with the state, hyperparameters and groups in a safetensors file.
            ///
            /// # Errors
            /// If the file cannot be read, or does not fit this optimizer and model.
            #[cfg(not(target_os = "none"))]
            pub fn load(model: &M, source: impl ::tensor_core::checkpoint::Source) -> ::tensor_core::Result<Self> {
                ::tensor_core::__private::OptimizerState::load(Self::__info(), model, source).map(Self::__assemble)
            }

            /// Writes the state, hyperparameters and groups as safetensors, replacing `path` in one step.
            ///
            /// # Errors
            /// If the file cannot be written. An earlier one at `path` then stays as it was.
            #[cfg(not(target_os = "none"))]
            pub fn save(&self, path: impl AsRef<::std::path::Path>) -> ::tensor_core::Result<()> {
                self.__state.save(&self.__words(), path.as_ref())
            }

            /// The hyperparameters of the parameters whose keys match `pattern`, in which `*` is any text.
            ///
            /// The same pattern gives the same group again. Groups apply in the order in which they were made.
            ///
            /// # Errors
            /// If the pattern matches no trained parameter.
            pub fn group(&mut self, pattern: &str) -> ::tensor_core::Result<&mut #group> {
                self.__state.group(pattern, None)
            }

            /// As `group`, for the parameters among those whose number of dimensions is in `ranks`.
            ///
            /// # Errors
            /// If there is no such trained parameter.
            pub fn group_by_rank(&mut self, pattern: &str, ranks: ::core::ops::RangeInclusive<usize>) -> ::tensor_core::Result<&mut #group> {
                self.__state.group(pattern, Some(ranks))
            }

            /// Each group's pattern and the keys that it has matched, in the order in which the groups were made.
            pub fn groups(&self) -> ::tensor_core::__private::Vec<(&str, ::tensor_core::__private::Vec<&'static str>)> {
                self.__state.groups()
            }

            #[doc(hidden)]
            #[inline]
            pub fn __prepare(&self, #words: &mut [u32]) -> ::tensor_core::Result<&::tensor_core::__private::OptimizerState<M, #group>> {
                self.__state.spread(&self.__words(), #words).map(|()| &self.__state)
            }

            fn __words(&self) -> [u32; #count] {
                [#(#encoded),*]
            }

            fn __assemble((#state, #words): (::tensor_core::__private::OptimizerState<M, #group>, ::tensor_core::__private::Vec<u32>)) -> Self {
                Self { #(#names: #decoded,)* __state: #state }
            }

            fn __info() -> &'static ::tensor_core::__private::OptimizerInfo {
                use ::tensor_core::__private::{DType, OptimizerInfo, SettingInfo, StateInfo};
                #[allow(unused_variables, clippy::neg_cmp_op_on_partial_ord, clippy::nonminimal_bool, clippy::manual_range_contains)]
                fn broken_rule(#words: &[u32]) -> ::core::option::Option<&'static str> {
                    #(let #names: #types = #decoded;)*
                    #(#checks)*
                    None
                }
                static INFO: OptimizerInfo = OptimizerInfo {
                    name: #label,
                    settings: &[#(#infos),*],
                    states: &[#(#states),*],
                    rate: #rate,
                    broken_rule,
                };
                &INFO
            }
        }

        impl<M: ::tensor_core::Model> ::tensor_core::Optimizer for #name<M> {
            type Model = M;
            type Group = #group;

            fn new(model: &M) -> ::tensor_core::Result<Self> {
                Self::new(model)
            }

            #[cfg(not(target_os = "none"))]
            fn load(model: &M, source: impl ::tensor_core::checkpoint::Source) -> ::tensor_core::Result<Self> {
                Self::load(model, source)
            }

            #[cfg(not(target_os = "none"))]
            fn save(&self, path: impl AsRef<::std::path::Path>) -> ::tensor_core::Result<()> {
                Self::save(self, path)
            }

            fn group(&mut self, pattern: &str) -> ::tensor_core::Result<&mut #group> {
                Self::group(self, pattern)
            }

            fn group_by_rank(&mut self, pattern: &str, ranks: ::core::ops::RangeInclusive<usize>) -> ::tensor_core::Result<&mut #group> {
                Self::group_by_rank(self, pattern, ranks)
            }

            fn groups(&self) -> ::tensor_core::__private::Vec<(&str, ::tensor_core::__private::Vec<&'static str>)> {
                Self::groups(self)
            }

            fn lr_mut(&mut self) -> ::core::option::Option<&mut f32> {
                #lr
            }
        }

        #[cfg(not(target_os = "none"))]
        unsafe impl<M: ::tensor_core::Model> ::tensor_core::__private::Saved for #name<M> {
            fn kind(&self) -> &'static str {
                "optimizer"
            }

            fn contents(&self) -> ::tensor_core::__private::Contents<'_> {
                self.__state.contents(&self.__words())
            }

            fn check(&self, #section: &::tensor_core::__private::Section) -> ::tensor_core::Result<()> {
                self.__state.check(#section)
            }

            #[allow(unused_variables)]
            fn adopt(&mut self, #section: &::tensor_core::__private::Section) -> ::tensor_core::Result<()> {
                self.__state.adopt(#section).map(|#words| { #(self.#names = #decoded;)* })
            }
        }
    }
}
