//! The macros of `tensor-core`. Their work is done in `tensor-frontend`, where tests can call it.

use proc_macro::TokenStream;

/// Compiles a module of blocks and functions into host types whose methods run fused kernels.
///
/// Each `pub struct` becomes a model, and each `pub fn` an entry point. Shapes are checked,
/// gradients derived and temporaries planned while the crate builds.
#[proc_macro_attribute]
pub fn model(arguments: TokenStream, module: TokenStream) -> TokenStream {
    tensor_frontend::expand_model(arguments.into(), module.into(), cfg!(feature = "cuda")).into()
}

/// Goes on with a `#[model]` module once the source of its imports has arrived.
#[doc(hidden)]
#[proc_macro]
pub fn resume_model(chain: TokenStream) -> TokenStream {
    tensor_frontend::resume_model(chain.into(), cfg!(feature = "cuda")).into()
}

/// The type of a tensor: `Tensor![64, 784]`, `Tensor![B <= 64, dtype = u32, device = Cpu]`.
#[proc_macro]
#[expect(non_snake_case, reason = "it stands where a type does")]
pub fn Tensor(arguments: TokenStream) -> TokenStream {
    tensor_frontend::expand_tensor_type(arguments.into()).into()
}

/// The host types of the library's optimizers.
#[doc(hidden)]
#[proc_macro]
pub fn library_optimizers(_: TokenStream) -> TokenStream {
    tensor_frontend::expand_library_optimizers().into()
}
