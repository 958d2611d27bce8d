//! Small readers of syntax that the other modules share.

use crate::diagnostic::{Fault, Result, Topic, advice, refuse};
use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use std::collections::BTreeSet;
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::{Attribute, BinOp, Expr, GenericArgument, Ident, Item, ItemMod, Meta, Pat, PathArguments, Token, Type};
use tensor_compiler::graph::DType;

/// `value`, or `name = value`.
pub struct Argument {
    pub name: Option<Ident>,
    pub value: Expr,
}

pub fn comma_separated(tokens: &TokenStream) -> Result<Vec<Expr>> {
    match Punctuated::<Expr, Token![,]>::parse_terminated.parse2(tokens.clone()) {
        Ok(expressions) => Ok(expressions.into_iter().collect()),
        Err(error) => Err(Fault::from(format!("{error}; this is a list such as `[3, 4, name = value]`"))
            .at(&Ident::new("here", error.span()))),
    }
}

pub fn arguments(tokens: &TokenStream) -> Result<Vec<Argument>> {
    let owned = |expr: &Expr| {
        let (name, value) = split_named(expr);
        Argument { name: name.cloned(), value: value.clone() }
    };
    Ok(comma_separated(tokens)?.iter().map(owned).collect())
}

pub fn split_named(argument: &Expr) -> (Option<&Ident>, &Expr) {
    match bare(argument) {
        Expr::Assign(assign) if as_ident(&assign.left).is_some() => (as_ident(&assign.left), &assign.right),
        _ => (None, argument),
    }
}

/// `expr` without parentheses, or the invisible groups that `macro_rules!` adds.
pub fn bare(expr: &Expr) -> &Expr {
    match expr {
        Expr::Paren(inner) => bare(&inner.expr),
        Expr::Group(inner) => bare(&inner.expr),
        _ => expr,
    }
}

pub fn bare_type(ty: &Type) -> &Type {
    match ty {
        Type::Paren(inner) => bare_type(&inner.elem),
        Type::Group(inner) => bare_type(&inner.elem),
        _ => ty,
    }
}

/// `name` may be raw, as in `r#type`.
pub fn ident(name: &str) -> Ident {
    name.strip_prefix("r#")
        .map_or_else(|| Ident::new(name, Span::call_site()), |raw| Ident::new_raw(raw, Span::call_site()))
}

pub fn content(module: &ItemMod) -> &[Item] {
    module.content.as_ref().map_or(&[], |(_, items)| items)
}

/// The name that an item of a model declares.
pub fn item_name(item: &Item) -> Option<&Ident> {
    match item {
        Item::Const(item) => Some(&item.ident),
        Item::Fn(item) => Some(&item.sig.ident),
        Item::Struct(item) => Some(&item.ident),
        Item::Type(item) => Some(&item.ident),
        _ => None,
    }
}

pub fn as_ident(expr: &Expr) -> Option<&Ident> {
    if let Expr::Path(path) = bare(expr) { path.path.get_ident() } else { None }
}

/// The name that a pattern binds, if it is a plain name, with or without a type.
pub fn as_name(pattern: &Pat) -> Option<&Ident> {
    match pattern {
        Pat::Ident(name) => Some(&name.ident),
        Pat::Type(typed) => as_name(&typed.pat),
        _ => None,
    }
}

/// The last name in `Block`, `Block<..>` or `Block![..]`.
pub fn type_name(ty: &Type) -> Option<&Ident> {
    match bare_type(ty) {
        Type::Path(path) => path.path.segments.last().map(|segment| &segment.ident),
        Type::Macro(call) => call.mac.path.segments.last().map(|segment| &segment.ident),
        _ => None,
    }
}

/// The arguments of `Block<..>` or `Block![..]`.
pub fn type_arguments(ty: &Type) -> Result<Vec<Argument>> {
    match bare_type(ty) {
        Type::Macro(call) => arguments(&call.mac.tokens),
        _ if generic_arguments(ty).next().is_none() => Ok(Vec::new()),
        _ => {
            let listed = generic_arguments(ty);
            arguments(&quote!(#(#listed),*))
        }
    }
}

pub fn generic_arguments(ty: &Type) -> impl Iterator<Item = &GenericArgument> {
    let last = if let Type::Path(path) = bare_type(ty) { path.path.segments.last() } else { None };
    let angled = last
        .and_then(|last| if let PathArguments::AngleBracketed(angled) = &last.arguments { Some(angled) } else { None });
    angled.into_iter().flat_map(|angled| &angled.args)
}

/// The names of the const parameters in lower case, as named arguments spell them.
pub fn parameter_names(generics: &syn::Generics) -> Vec<String> {
    generics.const_params().map(|parameter| parameter.ident.to_string().to_lowercase()).collect()
}

/// The parameters and result of `fn(A) -> B`, or of `impl Fn(A) -> B` and its kin.
pub fn function_type(ty: &Type) -> Option<(Vec<&Type>, &syn::ReturnType)> {
    let (inputs, output) = match ty {
        Type::FnPtr(pointer) => (&pointer.inputs, &pointer.output),
        Type::ImplTrait(traits) => traits.bounds.iter().find_map(|bound| match bound {
            syn::TypeParamBound::Trait(bound) => match &bound.path.segments.last()?.arguments {
                PathArguments::Parenthesized(call) => Some((&call.inputs, &call.output)),
                _ => None,
            },
            _ => None,
        })?,
        _ => return None,
    };
    Some((inputs.iter().map(|input| &input.ty).collect(), output))
}

/// The greatest value of one of Rust's integer types, as far as a model's integers reach.
pub fn integer_limit(name: &str) -> Option<i64> {
    Some(match name {
        "u8" => u8::MAX.into(),
        "u32" => u32::MAX.into(),
        "i32" => i32::MAX.into(),
        "usize" | "isize" | "u64" | "i64" => i64::MAX,
        _ => return None,
    })
}

pub fn dtype_named(name: &str) -> Option<DType> {
    [DType::F32, DType::I32, DType::U32, DType::U8, DType::Bool].into_iter().find(|dtype| dtype.name() == name)
}

/// Advice for a type that the language lacks, such as `i64` or `torch::long`.
pub fn type_advice(written: &dyn ToTokens) -> String {
    written.to_token_stream().into_iter().last().map_or(String::new(), |name| advice(Topic::Type, &name.to_string()))
}

/// The inside of `Tensor![..]`, `Param![..]` or `Buffer![..]`.
pub struct TensorType {
    pub sizes: Vec<Expr>,
    pub dtype: Option<Expr>,
    pub device: Option<Expr>,
}

impl TensorType {
    pub fn parse(tokens: &TokenStream) -> Result<TensorType> {
        let mut parsed = TensorType { sizes: Vec::new(), dtype: None, device: None };
        for Argument { name, value } in arguments(tokens)? {
            match name {
                None if as_ident(&value).is_some_and(|name| dtype_named(&name.to_string()).is_some()) => {
                    refuse!(at value, "name the element type: `dtype = {}`", value.to_token_stream())
                }
                None if declarations(&value) > 1 => refuse!(at value, "a size declares at most one dimension"),
                None => parsed.sizes.push(value),
                Some(name)
                    if name == "dtype" && parsed.dtype.is_some() || name == "device" && parsed.device.is_some() =>
                {
                    refuse!(at name, "`{name}` is given twice")
                }
                Some(name) if name == "dtype" => parsed.dtype = Some(value),
                Some(name) if name == "device" => parsed.device = Some(value),
                Some(name) => refuse!(at name, "a tensor type takes sizes, `dtype =` and `device =`, not `{name} =`"),
            }
        }
        Ok(parsed)
    }

    /// The sizes and element type, inside a model.
    pub fn in_model(tokens: &TokenStream) -> Result<(Vec<Expr>, DType)> {
        let TensorType { sizes, dtype, device } = TensorType::parse(tokens)?;
        if let Some(device) = device {
            refuse!(at device, "a model runs on any device, so its tensors name none");
        }
        let Some(written) = dtype else { return Ok((sizes, DType::F32)) };
        match as_ident(&written).and_then(|name| dtype_named(&name.to_string())) {
            Some(dtype) => Ok((sizes, dtype)),
            None => {
                refuse!(at written, "the element types are `f32`, `i32`, `u32`, `u8` and `bool`{}", type_advice(&written))
            }
        }
    }
}

/// The name and bound in `B <= 64`, which may stand inside arithmetic such as `16 * (H <= 32)`.
pub fn declared_dimension(size: &Expr) -> Option<(&Ident, &Expr)> {
    let Expr::Binary(binary) = bare(size) else { return None };
    match (binary.op, as_ident(&binary.left)) {
        (BinOp::Le(_), Some(name)) => Some((name, &binary.right)),
        _ => declared_dimension(&binary.left).or_else(|| declared_dimension(&binary.right)),
    }
}

fn declarations(size: &Expr) -> usize {
    match bare(size) {
        Expr::Binary(binary) if matches!(binary.op, BinOp::Le(_)) => 1,
        Expr::Binary(binary) => declarations(&binary.left) + declarations(&binary.right),
        _ => 0,
    }
}

/// `size` with `replacement` in place of its declaration.
pub fn replace_declaration(size: &Expr, replacement: &Expr) -> Expr {
    match bare(size) {
        Expr::Binary(binary) if matches!(binary.op, BinOp::Le(_)) => replacement.clone(),
        Expr::Binary(binary) => {
            let [left, right] = [&binary.left, &binary.right].map(|side| replace_declaration(side, replacement));
            let grouped = |side: Expr| {
                if matches!(side, Expr::Binary(_)) { Box::new(syn::parse_quote!((#side))) } else { Box::new(side) }
            };
            Expr::Binary(syn::ExprBinary { left: grouped(left), right: grouped(right), ..binary.clone() })
        }
        other => other.clone(),
    }
}

pub fn attribute<'a>(attributes: &'a [Attribute], name: &str) -> Option<&'a Attribute> {
    attributes.iter().find(|attribute| attribute.path().is_ident(name))
}

/// What `#[name(a, b)]` or `#[name = a]` holds.
pub fn attribute_values(attribute: &Attribute) -> Result<Vec<Expr>> {
    match &attribute.meta {
        Meta::Path(_) => Ok(Vec::new()),
        Meta::List(list) => comma_separated(&list.tokens),
        Meta::NameValue(pair) => Ok(vec![pair.value.clone()]),
    }
}

pub fn attribute_value(attribute: &Attribute) -> Result<Expr> {
    match <[Expr; 1]>::try_from(attribute_values(attribute)?) {
        Ok([value]) => Ok(value),
        Err(_) => refuse!(at attribute, "this attribute takes one value"),
    }
}

/// Whether an `#[autocast(..)]` turns rounding on.
pub fn autocast_rounds(attribute: &Attribute) -> Result<bool> {
    match attribute.parse_args::<Ident>() {
        Ok(name) if name == "bf16" => Ok(true),
        Ok(name) if name == "f32" => Ok(false),
        _ => refuse!(at attribute, "write `#[autocast(bf16)]`, or `#[autocast(f32)]` to turn that off inside"),
    }
}

pub fn docs(attributes: &[Attribute]) -> TokenStream {
    attributes.iter().filter(|attribute| attribute.path().is_ident("doc")).map(ToTokens::to_token_stream).collect()
}

pub fn is_public(visibility: &syn::Visibility) -> bool {
    !matches!(visibility, syn::Visibility::Inherited)
}

/// Lexes text that is known to have balanced brackets. Inside a macro, the compiler's own lexer reads it without the
/// slow check that `proc_macro2` makes first.
pub fn tokens_of(text: &str) -> TokenStream {
    if proc_macro::is_available() {
        return text.parse::<proc_macro::TokenStream>().expect("its brackets are balanced").into();
    }
    text.parse().expect("its brackets are balanced")
}

/// Adds each word that may name an item: the identifiers, and what an assertion's message quotes.
pub fn words(tokens: TokenStream, found: &mut BTreeSet<String>) {
    for token in tokens {
        match token {
            TokenTree::Ident(word) => drop(found.insert(word.to_string())),
            TokenTree::Group(group) => words(group.stream(), found),
            TokenTree::Literal(literal) => {
                let text = literal.to_string();
                let quoted = text.split('{').skip(1).filter_map(|rest| rest.split(['}', ':']).next());
                found.extend(quoted.map(String::from));
            }
            TokenTree::Punct(_) => {}
        }
    }
}
