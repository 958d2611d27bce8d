//! An entry point's signature: what the host passes and gets back, with every shape resolved.

use crate::declared::Hosts;
use crate::diagnostic::{Fault, Locate, Result, Topic, advice, refuse, suggestion};
use crate::eval::{Evaluator, Value};
use crate::hosts::{HostType, Optimizer};
use crate::items::Function;
use crate::origin::Origin;
use crate::syntax::{self, TensorType, bare_type, declared_dimension, dtype_named, type_name};
use std::rc::Rc;
use syn::{Expr, FnArg, GenericArgument, Ident, Pat, ReceiverKind, ReturnType, Type, Visibility};
use tensor_compiler::graph::DType;
use tensor_compiler::size::{Dim, Size};

/// The run time keeps a set of dimensions in one 64-bit word.
const MAX_DIMS: usize = 64;

pub struct Signature {
    pub function: Rc<Function>,
    /// The host type that the entry point is a method of.
    pub host: Option<Rc<HostType>>,
    pub dims: Vec<Dim>,
    /// A method's first parameter is `self`.
    pub parameters: Vec<Parameter>,
    pub results: Vec<Outcome>,
    pub returns_tuple: bool,
}

pub struct Parameter {
    pub name: Ident,
    pub kind: ParameterKind,
}

pub enum ParameterKind {
    Tensor(TensorShape),
    Scalar(DType),
    Block { host: Rc<HostType>, mutable: bool },
    Optimizer { optimizer: Rc<Optimizer>, host: Rc<HostType> },
    Gradients { host: Rc<HostType>, mutable: bool },
}

pub enum Outcome {
    Tensor(TensorShape),
    Scalar(DType),
}

pub struct TensorShape {
    pub sizes: Vec<Size>,
    pub dtype: DType,
}

impl TensorShape {
    /// The size in bytes when every dimension is at its bound.
    pub fn bytes(&self) -> usize {
        Size::product(&self.sizes).bound() as usize * self.dtype.bytes()
    }
}

pub fn place<'a>(function: &'a Function, host: Option<&'a Rc<HostType>>) -> &'a Ident {
    host.filter(|_| function.origin != Origin::User).map_or(&function.signature.ident, |host| &host.name)
}

fn type_hint(ty: &Type) -> String {
    let name = type_name(ty).map(Ident::to_string).unwrap_or_default();
    let habit = advice(Topic::Type, &name);
    if habit.is_empty() { suggestion(&name, ["Tensor"]) } else { habit }
}

impl Signature {
    /// Whether each model that the entry point borrows could be read.
    pub fn has_sound_types(&self) -> bool {
        self.parameters.iter().all(|parameter| match &parameter.kind {
            ParameterKind::Block { host, .. }
            | ParameterKind::Optimizer { host, .. }
            | ParameterKind::Gradients { host, .. } => host.model.is_some(),
            ParameterKind::Tensor(_) | ParameterKind::Scalar(_) => true,
        })
    }

    /// The evaluator's scope already has the host type's const parameters.
    pub fn resolve(
        evaluator: &mut Evaluator,
        function: &Rc<Function>,
        host: Option<&Rc<HostType>>,
        hosts: &mut Hosts,
    ) -> Result<Signature> {
        let written = &function.signature;
        if !written.generics.params.is_empty() {
            refuse!(at written.generics, "an entry point takes no generic parameters; declare a bounded size with `B <= 64`");
        }
        let mut signature = Signature {
            function: Rc::clone(function),
            host: host.cloned(),
            dims: Vec::new(),
            parameters: Vec::new(),
            results: Vec::new(),
            returns_tuple: false,
        };
        for input in &written.inputs {
            let parameter = signature.parameter(evaluator, input, hosts).at(input)?;
            if signature.parameters.iter().any(|known| known.name == parameter.name) {
                return Err(Fault::consequence());
            }
            signature.parameters.push(parameter);
        }
        if host.is_some() && written.receiver().is_none() {
            if written.ident == "new" {
                refuse!(at written.ident, "a model needs no constructor: the host calls `init(&device, seed)`, and `#[init(..)]` sets a field's first values");
            }
            refuse!(at written.ident, "a `pub fn` of a model takes `&self` or `&mut self`; make this one a free function");
        }
        if let ReturnType::Type(_, ty) = &written.output {
            let types = if let Type::Tuple(tuple) = bare_type(ty) { tuple.elems.iter().collect() } else { vec![&**ty] };
            signature.returns_tuple = matches!(bare_type(ty), Type::Tuple(_));
            for ty in types {
                let Some(outcome) = signature.tensor_or_scalar(evaluator, ty, false).at(ty)? else {
                    refuse!(at ty, "an entry point returns a `Tensor![..]`, an `f32`, an `i32`, a `u32`, a `bool`, or a tuple of those{}", type_hint(ty));
                };
                signature.results.push(outcome);
            }
        }
        Ok(signature)
    }

    /// The entry point's name in messages, such as `Mlp::train` or `chain`.
    pub fn path(&self) -> String {
        let name = &self.function.signature.ident;
        self.host.as_ref().map_or(name.to_string(), |host| format!("{}::{name}", host.name))
    }

    /// Where errors about the entry point are shown: at its name, or at its host type's name if it is imported.
    pub fn place(&self) -> &Ident {
        place(&self.function, self.host.as_ref())
    }

    /// The generated function's visibility. An imported method takes its host's, since its own may
    /// name another crate's path.
    pub fn visibility(&self) -> &Visibility {
        match &self.host {
            Some(host) if self.function.origin != Origin::User => &host.visibility,
            _ => &self.function.visibility,
        }
    }

    fn parameter(&mut self, evaluator: &mut Evaluator, input: &FnArg, hosts: &mut Hosts) -> Result<Parameter> {
        let typed = match (input, &self.host) {
            (FnArg::Typed(typed), _) => typed,
            (
                FnArg::Receiver(syn::Receiver { kind: ReceiverKind::Reference(_, _, mutable), self_token, .. }),
                Some(host),
            ) => {
                let kind = ParameterKind::Block { host: Rc::clone(host), mutable: mutable.is_some() };
                return Ok(Parameter { name: Ident::new("self", self_token.span), kind });
            }
            _ => refuse!("a method that the host calls takes `&self` or `&mut self`"),
        };
        let Pat::Ident(pattern) = &*typed.pat else {
            refuse!(at typed.pat, "an entry point's argument needs a plain name")
        };
        let kind = match self.tensor_or_scalar(evaluator, &typed.ty, true).at(&typed.ty)? {
            Some(Outcome::Tensor(shape)) => ParameterKind::Tensor(shape),
            Some(Outcome::Scalar(dtype)) => ParameterKind::Scalar(dtype),
            None => self.borrowed(&typed.ty, hosts).at(&typed.ty)?,
        };
        Ok(Parameter { name: pattern.ident.clone(), kind })
    }

    fn tensor_or_scalar(&mut self, evaluator: &mut Evaluator, ty: &Type, may_declare: bool) -> Result<Option<Outcome>> {
        let items = evaluator.items;
        let Some((_, alias)) = type_name(ty).and_then(|name| items.alias(&name.to_string(), evaluator.origin())) else {
            return self.outcome(evaluator, ty, may_declare);
        };
        // An alias's argument may declare a dimension, as in `Batch![B <= 4]`.
        if !alias.generics.params.is_empty() {
            for argument in syntax::type_arguments(ty)? {
                if declared_dimension(&argument.value).is_some() {
                    self.size(evaluator, &argument.value, may_declare).at(&argument.value)?;
                }
            }
        }
        evaluator.through_aliases(ty, |evaluator, ty| self.outcome(evaluator, ty, may_declare))
    }

    fn outcome(&mut self, evaluator: &mut Evaluator, ty: &Type, may_declare: bool) -> Result<Option<Outcome>> {
        let name = type_name(ty).map(Ident::to_string).unwrap_or_default();
        match (bare_type(ty), &*name) {
            (Type::Macro(call), "Tensor") => {
                let (written, dtype) = TensorType::in_model(&call.mac.tokens)?;
                let sizes = written
                    .iter()
                    .map(|size| self.size(evaluator, size, may_declare).at(size))
                    .collect::<Result<Vec<_>>>()?;
                evaluator.graph.check_tensor(&sizes)?;
                Ok(Some(Outcome::Tensor(TensorShape { sizes, dtype })))
            }
            (_, "Tensor") => refuse!(
                "a `pub fn` is an entry point, so its tensors need shapes, such as `Tensor![B <= 64, 10]`; \
                 a function that only the model calls needs no `pub`"
            ),
            _ => Ok(dtype_named(&name).filter(|&dtype| dtype != DType::U8).map(Outcome::Scalar)),
        }
    }

    fn size(&mut self, evaluator: &mut Evaluator, written: &Expr, may_declare: bool) -> Result<Size> {
        let Some((name, bound)) = declared_dimension(written) else {
            if let Some(name) =
                syntax::as_ident(written).filter(|name| *name != "None" && !evaluator.knows(&name.to_string()))
            {
                let constants = evaluator.items.module(evaluator.origin()).constants.keys();
                let known = constants.chain(self.dims.iter().map(|dim| &dim.name)).map(String::as_str);
                let hint = suggestion(&name.to_string(), known);
                if !hint.is_empty() {
                    refuse!("there is no `{name}` here{hint}");
                }
                refuse!(
                    "`{name}` is not a constant; to let each call choose it, write `{name} <= 64` where it first appears"
                );
            }
            let is_open = match syntax::bare(written) {
                Expr::Binary(binary) => matches!(binary.op, syn::BinOp::Lt(_)),
                other => {
                    matches!(other, Expr::Infer(_) | Expr::Range(_) | Expr::Unary(_))
                        || syntax::as_ident(other).is_some_and(|name| name == "None")
                }
            };
            if is_open {
                refuse!("a size that each call chooses needs a name and a bound, as in `B <= 64`");
            }
            return evaluator.constant(written)?.as_size();
        };
        let bound = evaluator.constant(bound)?.as_integer().at(bound)?;
        match self.dims.iter().find(|dim| *name == dim.name) {
            Some(dim) if dim.bound != bound => refuse!("`{name}` already has the bound {}", dim.bound),
            Some(_) => {}
            None if !may_declare => refuse!("a result cannot declare `{name}`, since no argument would give its size"),
            None if self.dims.len() == MAX_DIMS => refuse!("a signature has at most {MAX_DIMS} bounded dimensions"),
            None if bound < 1 => refuse!("a bound is at least 1, not {bound}"),
            None => {
                let dim = Dim { index: self.dims.len(), name: name.to_string(), bound };
                evaluator.define(&dim.name, Value::Int(Size::dim(dim.clone())), false);
                self.dims.push(dim);
            }
        }
        let size = evaluator.constant(&syntax::replace_declaration(written, &syn::parse_quote!(#name)))?.as_size()?;
        if bound > 1 && size.as_scaled_dim().is_none_or(|(_, scale, _)| scale <= 0) {
            refuse!("where `{name}` is declared, it can only be multiplied by a constant and have one added");
        }
        Ok(size)
    }

    fn borrowed(&self, ty: &Type, hosts: &mut Hosts) -> Result<ParameterKind> {
        let Type::Reference(reference) = bare_type(ty) else {
            refuse!(
                "an entry point takes `Tensor![..]`, `f32`, `i32`, `u32`, `bool`, `&Model`, `&mut Model`, `&mut Adam<Model>` \
                 and `&mut Gradients<Model>`{}",
                type_hint(ty)
            );
        };
        let name_of = |ty: &Type| type_name(ty).map(Ident::to_string).unwrap_or_default();
        let optimizer = hosts.optimizer(&name_of(&reference.elem), self.function.origin)?;
        if let Some(extra) = syntax::generic_arguments(&reference.elem).nth(1).filter(|_| optimizer.is_some()) {
            refuse!(at extra, "an optimizer takes one type, its model's");
        }
        let is_declared = hosts.model("Gradients", self.function.origin)?.is_some();
        let known = hosts.names(self.function.origin);
        let mut host = |ty: &Type| -> Result<Rc<HostType>> {
            let name = name_of(ty);
            let found = if name == "Self" { self.host.clone() } else { hosts.model(&name, self.function.origin)? };
            match found {
                Some(host) => Ok(host),
                None if name == "Tensor" => refuse!("tensors are values; write this without `&`"),
                None if !known.contains(&&*name) => {
                    let hint = if name.is_empty() {
                        "; data comes in as a `Tensor![..]`".into()
                    } else {
                        suggestion(&name, known.clone())
                    };
                    refuse!(at ty, "this is not a model or an optimizer{hint}")
                }
                None => {
                    refuse!(at ty, "the host cannot hold a `{name}`; that takes a `pub struct` without parameters, or a `pub type`")
                }
            }
        };
        if name_of(&reference.elem) == "Gradients" && !is_declared {
            let Some(GenericArgument::Type(model)) = syntax::generic_arguments(&reference.elem).next() else {
                refuse!("gradients are borrowed with their model's type, as `&mut Gradients<Self>`");
            };
            let host = host(model)?;
            if host.is_whole && host.sound().trained.is_empty() {
                refuse!("`{}` has no trained parameters, so it has no gradients", host.name);
            }
            return Ok(ParameterKind::Gradients { host, mutable: reference.mutability.is_some() });
        }
        let Some(optimizer) = optimizer else {
            return Ok(ParameterKind::Block { host: host(&reference.elem)?, mutable: reference.mutability.is_some() });
        };
        match (syntax::generic_arguments(&reference.elem).next(), reference.mutability) {
            (Some(GenericArgument::Type(model)), Some(_)) => {
                Ok(ParameterKind::Optimizer { optimizer, host: host(model)? })
            }
            _ => refuse!(
                "an optimizer is borrowed with its model's type, as `&mut {}<Self>`",
                optimizer.declaration.item.ident
            ),
        }
    }
}
