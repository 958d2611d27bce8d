//! `#[init(..)]`: the distribution of a parameter's first values, as in `torch.nn.init`.

use crate::diagnostic::{Locate, Result, Topic, hint, refuse};
use crate::eval::{Arguments, Evaluator, Value, at_argument};
use crate::hosts::Init;
use crate::syntax::{as_ident, bare};
use syn::Expr;

/// A name, and perhaps a default.
type Parameter = (&'static str, Option<f64>);

const INITIALISERS: [(&str, &[Parameter]); 7] = [
    ("zeros", &[]),
    ("ones", &[]),
    ("constant", &[("value", None)]),
    ("normal", &[("mean", Some(0.0)), ("std", Some(1.0))]),
    ("uniform", &[("low", Some(0.0)), ("high", Some(1.0))]),
    ("kaiming_uniform", &[("a", Some(0.0))]),
    ("xavier_uniform", &[("gain", Some(1.0))]),
];

pub fn initialiser_names() -> [&'static str; INITIALISERS.len()] {
    INITIALISERS.map(|(name, _)| name)
}

/// For a `Param` with no `#[init]`: a matrix starts as PyTorch's layers do, and a vector at zero.
pub(super) fn default_for(shape: &[i64]) -> Init {
    fans(shape).map_or(Init::Constant(0.0), |(fan_in, _)| within(fan_in.sqrt().recip()))
}

pub(super) fn evaluate(evaluator: &mut Evaluator, written: &Expr, shape: &[i64]) -> Result<Init> {
    let (callee, arguments) = match bare(written) {
        Expr::Call(call) => (&*call.func, evaluator.arguments(&call.args).map_err(|stop| stop.into_fault())?),
        other => (other, Arguments::default()),
    };
    let name = as_ident(callee).map(ToString::to_string).unwrap_or_default();
    let Some((_, parameters)) = INITIALISERS.iter().find(|(known, _)| *known == name) else {
        refuse!(at callee, "there is no initialiser `{name}`{}", hint(Topic::Initialiser, &name, initialiser_names()));
    };
    let names: Vec<&str> = parameters.iter().map(|(name, _)| *name).collect();
    let at_blamed = |fault| if let Expr::Call(call) = bare(written) { at_argument(fault, &call.args) } else { fault };
    let mut numbers = Vec::new();
    for (given, (parameter, default)) in
        arguments.bind(&name, &names).map_err(at_blamed).at(written)?.into_iter().zip(*parameters)
    {
        let Some(value) = given.or(default.map(Value::Float)) else {
            refuse!(at written, "`{name}` needs `{parameter}`")
        };
        numbers.push(value.as_number().at(written)?);
    }
    Ok(match (&*name, &numbers[..], fans(shape)) {
        ("zeros", ..) => Init::Constant(0.0),
        ("ones", ..) => Init::Constant(1.0),
        ("constant", &[value], _) => Init::Constant(value),
        ("normal", &[mean, std], _) if std >= 0.0 => Init::Normal { mean, std },
        ("normal", ..) => refuse!(at written, "`std` cannot be negative"),
        ("uniform", &[low, high], _) if low <= high => Init::Uniform { low, high },
        ("uniform", ..) => refuse!(at written, "`low` cannot be above `high`"),
        ("kaiming_uniform", &[a], Some((fan_in, _))) => within((6.0 / ((1.0 + a * a) * fan_in)).sqrt()),
        (_, &[gain], Some((fan_in, fan_out))) => within(gain * (6.0 / (fan_in + fan_out)).sqrt()),
        _ => refuse!(at written, "`{name}` needs at least two dimensions, but the shape is {shape:?}"),
    })
}

fn within(bound: f64) -> Init {
    Init::Uniform { low: -bound, high: bound }
}

fn fans(shape: &[i64]) -> Option<(f64, f64)> {
    let [outputs, inputs, window @ ..] = shape else { return None };
    let window: i64 = window.iter().product();
    Some(((inputs * window) as f64, (outputs * window) as f64))
}
