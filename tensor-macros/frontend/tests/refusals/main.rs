//! What the macro does with source that is wrong, huge or mangled, and whether its advice and the manual are true.

mod advice;
mod bounded;
mod formats;
mod integers;
mod limits;
mod manual;
mod meanings;
mod mistakes;
mod mutants;
mod values;
mod warnings;

use std::sync::mpsc;
use std::time::Duration;

/// What rustc gives a macro.
const STACK: usize = 8 << 20;
/// Far beyond any expansion, so that only a hang meets it.
const WATCHDOG: Duration = Duration::from_secs(120);

const HANGS: &str = "it hangs";

/// Runs `work` as rustc would. The thread also frees the source that its spans refer to.
fn as_a_macro<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, &'static str> {
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new().stack_size(STACK).spawn(move || drop(sender.send(work()))).expect("a thread starts");
    receiver.recv_timeout(WATCHDOG).map_err(|error| match error {
        mpsc::RecvTimeoutError::Timeout => HANGS,
        mpsc::RecvTimeoutError::Disconnected => "it panics",
    })
}

/// With kernels for both back ends.
fn expand(module: &str) -> proc_macro2::TokenStream {
    tensor_frontend::expand_model(Default::default(), module.parse().expect("its brackets are balanced"), true)
}

/// The messages of the errors in an expansion.
fn errors(expansion: &proc_macro2::TokenStream) -> syn::Result<Vec<String>> {
    let module: syn::Item = syn::parse2(expansion.clone())?;
    let items = if let syn::Item::Mod(module) = module { module.content.unwrap_or_default().1 } else { vec![module] };
    let calls = items.iter().filter_map(|item| match item {
        syn::Item::Macro(item) => Some(&item.mac),
        syn::Item::Type(alias) => match &*alias.ty {
            syn::Type::Array(syn::TypeArray { len: syn::Expr::Macro(length), .. }) => Some(&length.mac),
            _ => None,
        },
        _ => None,
    });
    let failures = calls.filter(|call| call.path.segments.last().is_some_and(|last| last.ident == "compile_error"));
    failures.map(|call| Ok(call.parse_body::<syn::LitStr>()?.value())).collect()
}
