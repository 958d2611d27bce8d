//! A model's host type: one allocation, and a table that says where each tensor lies in it.

use super::float;
use crate::hosts::{HostType, Init, Slot, Transience};
use crate::syntax::docs;
use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use tensor_abi::Quantization;
use tensor_compiler::graph::DType;
use tensor_compiler::graph::Layout;

pub fn host_type(host: &HostType) -> TokenStream {
    let HostType { name, visibility, .. } = host;
    let (docs, label, id) = (docs(&host.attributes), name.to_string(), host.address.id);
    let slots = host.model.iter().flat_map(|model| &model.slots).map(slot);
    let ignored_keys = host.model.iter().flat_map(|model| &model.ignored_keys);
    let graphs =
        host.model.iter().flat_map(|model| &model.onnx_graphs).map(|(key, fingerprint)| quote!((#key, #fingerprint)));
    let (bytes, trained_bytes) = host.model.as_ref().map_or((0, 0), |model| (model.bytes, model.trained_bytes));
    let (layout, fits) = (layout_fingerprint(host), super::fits_the_target(&label, bytes));
    quote! {
        #fits
        #docs
        #[derive(Debug)]
        #visibility struct #name<Dev: ::tensor_core::Device = ::tensor_core::Cpu>(::tensor_core::__private::Store<Dev>);

        impl<Dev: ::tensor_core::Device> #name<Dev> {
            #[doc(hidden)]
            pub const __ID: u64 = #id;
        }

        impl<Dev: ::tensor_core::Device> ::tensor_core::Model for #name<Dev> {
            type Device = Dev;
            const BYTES: usize = #bytes;
            type On<__Target: ::tensor_core::Device> = #name<__Target>;
        }

        impl<Dev: ::tensor_core::Device> ::core::fmt::Display for #name<Dev> {
            fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                ::core::fmt::Display::fmt(<Self as ::tensor_core::__private::Stored<Dev>>::info(), f)
            }
        }

        unsafe impl<Dev: ::tensor_core::Device> ::tensor_core::__private::Stored<Dev> for #name<Dev> {
            fn info() -> &'static ::tensor_core::__private::ModelInfo {
                use ::tensor_core::__private::{DType, Init, ModelInfo, Slot, SlotRole};
                static INFO: ModelInfo = ModelInfo {
                    name: #label,
                    slots: &[#(#slots),*],
                    bytes: #bytes,
                    trained_bytes: #trained_bytes,
                    ignored_keys: &[#(#ignored_keys),*],
                    onnx_graphs: &[#(#graphs),*],
                    layout: #layout,
                };
                &INFO
            }

            unsafe fn from_store(store: ::tensor_core::__private::Store<Dev>) -> Self {
                Self(store)
            }

            fn store(&self) -> &::tensor_core::__private::Store<Dev> {
                &self.0
            }

            unsafe fn store_mut(&mut self) -> &mut ::tensor_core::__private::Store<Dev> {
                &mut self.0
            }
        }
    }
}

/// Tells apart models whose memories are not alike, and releases, which may encode weights differently.
fn layout_fingerprint(host: &HostType) -> u64 {
    let slots = host.model.iter().flat_map(|model| &model.slots);
    let slots = slots
        .map(|Slot { key, shape, dtype, layout, offset, .. }| format!("{key} {shape:?} {dtype} {layout:?} {offset}"));
    let graphs = host.model.as_ref().map(|model| &model.onnx_graphs);
    crate::imports::hash((env!("CARGO_PKG_VERSION"), Vec::from_iter(slots), graphs))
}

fn slot(slot: &Slot) -> TokenStream {
    let Slot { key, offset, .. } = slot;
    let shape = slot.shape.iter().map(|&size| size as usize);
    let (dtype, init) = (dtype(slot.dtype), init(slot.init));
    let packed_axis = if let Layout::Weight(axis) = slot.layout { quote!(Some(#axis)) } else { quote!(None) };
    let zero_row = slot.zero_row.map_or(quote!(None), |row| quote!(Some(#row)));
    let quantization = match slot.layout {
        Layout::Quantized(Quantization { bits, lines }) => {
            let lines = format_ident!("{lines:?}");
            quote!(Some(::tensor_core::__private::Quantization { bits: #bits, lines: ::tensor_core::__private::Lines::#lines }))
        }
        _ => quote!(None),
    };
    let role = match (slot.is_trained(), slot.transience) {
        (true, _) => quote!(Trained),
        (_, Some(Transience::Plain)) => quote!(Transient),
        (_, Some(Transience::CacheLength)) => quote!(CacheLength),
        (_, Some(Transience::CacheRows)) => quote!(CacheRows),
        (_, None) if slot.is_parameter => quote!(Frozen),
        (_, None) if slot.is_frozen => quote!(FrozenBuffer),
        (_, None) => quote!(Buffer),
    };
    quote! {
        Slot {
            key: #key,
            shape: &[#(#shape),*],
            dtype: #dtype,
            packed_axis: #packed_axis,
            quantization: #quantization,
            offset: #offset,
            init: #init,
            zero_row: #zero_row,
            role: SlotRole::#role,
        }
    }
}

/// Names the run time's `DType`, which the generated code has imported.
pub fn dtype(dtype: DType) -> TokenStream {
    let variant = format_ident!("{dtype:?}");
    quote!(DType::#variant)
}

fn init(init: Init) -> TokenStream {
    match init {
        Init::Constant(value) => self::init(Init::Uniform { low: value, high: value }),
        Init::Uniform { low, high } => {
            let [low, high] = [low, high].map(float);
            quote!(Init::Uniform { low: #low, high: #high })
        }
        Init::Normal { mean, std } => {
            let [mean, std] = [mean, std].map(float);
            quote!(Init::Normal { mean: #mean, std: #std })
        }
        Init::TruncatedNormal { mean, std, low, high } => {
            let [mean, std, low, high] = [mean, std, low, high].map(float);
            quote!(Init::TruncatedNormal { mean: #mean, std: #std, low: #low, high: #high })
        }
    }
}
