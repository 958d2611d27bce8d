//! `#[init(..)]`: the distribution of a parameter's first values, as in `torch.nn.init`.

use crate::diagnostic::{Locate, Result, Topic, hint, refuse};
use crate::eval::{Arguments, Evaluator, at_argument};
use crate::hosts::Init;
use crate::syntax::{as_ident, bare};
use Setting::{Choice, Number};
use syn::Expr;

/// A name, and perhaps a default.
type Parameter = (&'static str, Option<Setting>);

#[derive(Clone, Copy)]
enum Setting {
    Number(f64),
    /// One of these strings, by default the first.
    Choice(&'static [&'static str]),
}

const NONLINEARITIES: &[&str] = &["leaky_relu", "relu", "tanh", "selu", "sigmoid", "linear", "conv1d", "conv2d"];
const KAIMING: &[Parameter] = &[
    ("a", Some(Number(0.0))),
    ("mode", Some(Choice(&["fan_in", "fan_out"]))),
    ("nonlinearity", Some(Choice(NONLINEARITIES))),
];
const XAVIER: &[Parameter] = &[("gain", Some(Number(1.0)))];
const MEAN: Parameter = ("mean", Some(Number(0.0)));
const STD: Parameter = ("std", Some(Number(1.0)));

const INITIALISERS: [(&str, &[Parameter]); 10] = [
    ("zeros", &[]),
    ("ones", &[]),
    ("constant", &[("value", None)]),
    ("normal", &[MEAN, STD]),
    ("trunc_normal", &[MEAN, STD, ("a", Some(Number(-2.0))), ("b", Some(Number(2.0)))]),
    ("uniform", &[("low", Some(Number(0.0))), ("high", Some(Number(1.0)))]),
    ("kaiming_normal", KAIMING),
    ("kaiming_uniform", KAIMING),
    ("xavier_normal", XAVIER),
    ("xavier_uniform", XAVIER),
];

pub fn initialiser_names() -> [&'static str; INITIALISERS.len()] {
    INITIALISERS.map(|(name, _)| name)
}

/// The default for a `Param` with no `#[init]`: a matrix starts as in PyTorch's layers, and a vector at zero.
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
    let (mut numbers, mut choices) = (Vec::new(), Vec::new());
    for (given, &(parameter, default)) in
        arguments.bind(&name, &names).map_err(at_blamed).at(written)?.into_iter().zip(*parameters)
    {
        match (given, default) {
            (Some(value), Some(Choice(options))) => {
                let text = value.as_text().at(written)?;
                let Some(&option) = options.iter().find(|option| **option == text) else {
                    refuse!(at written, "`{parameter}` is one of {options:?}, not {text:?}")
                };
                choices.push(option);
            }
            (Some(value), _) => numbers.push(value.as_number().at(written)?),
            (None, Some(Choice(options))) => choices.push(options[0]),
            (None, Some(Number(number))) => numbers.push(number),
            (None, None) => refuse!(at written, "`{name}` needs `{parameter}`"),
        }
    }
    distribution(&name, &numbers, &choices, shape).at(written)
}

fn distribution(name: &str, numbers: &[f64], choices: &[&str], shape: &[i64]) -> Result<Init> {
    let with_variance = |variance: f64| {
        if name.ends_with("normal") {
            Init::Normal { mean: 0.0, std: variance.sqrt() }
        } else {
            within((3.0 * variance).sqrt())
        }
    };
    Ok(match (name, numbers, choices, fans(shape)) {
        ("zeros", ..) => Init::Constant(0.0),
        ("ones", ..) => Init::Constant(1.0),
        ("constant", &[value], ..) => Init::Constant(value),
        ("normal", &[mean, std], ..) if std >= 0.0 => Init::Normal { mean, std },
        ("normal", ..) => refuse!("`std` cannot be negative"),
        ("trunc_normal", &[mean, std, low, high], ..) => {
            if !((mean as f32).is_finite() && (std as f32).is_normal() && std > 0.0 && (low as f32) < high as f32) {
                refuse!("`trunc_normal` needs a finite `mean`, a finite `std` above zero, and `a` below `b`");
            }
            Init::TruncatedNormal { mean, std, low, high }
        }
        ("uniform", &[low, high], ..) if low <= high => Init::Uniform { low, high },
        ("uniform", ..) => refuse!("`low` cannot be above `high`"),
        (_, &[slope], &[mode, nonlinearity], Some((fan_in, fan_out))) => {
            with_variance(squared_gain(nonlinearity, slope) / if mode == "fan_in" { fan_in } else { fan_out })
        }
        (_, &[gain], _, Some((fan_in, fan_out))) => with_variance(gain * gain * 2.0 / (fan_in + fan_out)),
        _ => refuse!("`{name}` needs at least two dimensions, but the shape is {shape:?}"),
    })
}

/// The square of `torch.nn.init.calculate_gain`.
fn squared_gain(nonlinearity: &str, slope: f64) -> f64 {
    match nonlinearity {
        "leaky_relu" => 2.0 / (1.0 + slope * slope),
        "relu" => 2.0,
        "tanh" => 25.0 / 9.0,
        "selu" => 9.0 / 16.0,
        _ => 1.0,
    }
}

fn within(bound: f64) -> Init {
    Init::Uniform { low: -bound, high: bound }
}

fn fans(shape: &[i64]) -> Option<(f64, f64)> {
    let [outputs, inputs, window @ ..] = shape else { return None };
    let window: i64 = window.iter().product();
    Some(((inputs * window) as f64, (outputs * window) as f64))
}
