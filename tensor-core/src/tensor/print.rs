//! Prints elements to the letter as PyTorch does with its default options.

use super::layout::Layout;
use crate::device::{Device, Location};
use crate::element::{Element, NumberFormat, Representation, format_of, to_doubles};
use crate::error::Result;
use crate::shape::{MAX_RANK, Shape, element_count};
use crate::{Host, Intermediate, Strided, Tensor, View};
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt;
#[cfg(target_os = "none")]
use num_traits::Float;
use tensor_abi::{DType, Kind};

const OPENING: &str = "tensor(";
const LINE_WIDTH: usize = 80;
const PRECISION: usize = 4;
/// An `f32` has only zeros from well before here on, and the standard library panics at widths above 65,535.
const MAX_PRECISION: usize = 1000;
/// With more elements than this, only the edges of each dimension are shown.
const THRESHOLD: usize = 1000;
const EDGE: usize = 3;

/// As PyTorch prints it. `{:.2}` sets the precision. Only the elements that are shown leave the device.
impl<S: Shape, E: Element, L: Location> fmt::Display for Strided<'_, S, E, L> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (shape, mut shown) = (self.shape(), Vec::new());
        match read_shown(*self, is_summarised(shape.as_ref()), &mut shown) {
            Ok(()) => print(f, shape.as_ref(), &shown, E::DTYPE, L::ordinal(self.context)),
            // A `fmt::Error` would make `println!` panic, and lose the cause.
            Err(error) => write!(f, "{OPENING}<{error}>)"),
        }
    }
}

/// As PyTorch prints it. `{:.2}` sets the precision.
impl<S: Shape, E: Element, L: Location> fmt::Display for View<'_, S, E, L> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.strided().fmt(f)
    }
}

/// As PyTorch prints it. `{:.2}` sets the precision.
impl<S: Shape, E: Element, D: Device> fmt::Display for Tensor<S, E, D> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.view().fmt(f)
    }
}

/// As a tensor prints.
impl fmt::Display for Intermediate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Intermediate { shape, values, .. } = self;
        // Its fields are public, so they may no longer agree.
        let view = (shape.len() <= MAX_RANK).then(|| View::from_slice(values, Layout::row_major(shape).sizes));
        let mut shown = Vec::new();
        match view.map(|view| read_shown::<_, _, Host>(view?.strided(), is_summarised(shape), &mut shown)) {
            Some(Ok(())) => print(f, shape, &shown, DType::F32, None),
            _ => write!(f, "{OPENING}<{} elements for the shape {shape:?}>)", values.len()),
        }
    }
}

fn is_summarised(shape: &[usize]) -> bool {
    element_count(shape).is_none_or(|count| count > THRESHOLD)
}

/// Appends the elements that are shown, in row-major order.
fn read_shown<S: Shape, E: Element, L: Location>(
    view: Strided<'_, S, E, L>,
    is_summarised: bool,
    shown: &mut Vec<f64>,
) -> Result<()> {
    let shape = view.shape();
    let mut dims = shape.as_ref().iter().copied().enumerate().filter(|&(_, size)| size > 1);
    let is_cut = |(_, size): (usize, usize)| is_summarised && size > 2 * EDGE;
    match dims.next() {
        Some((dim, size)) if dims.any(is_cut) => (0..EDGE.min(size))
            .chain(size.saturating_sub(EDGE).max(EDGE)..size)
            .try_for_each(|position| read_shown(view.narrow(dim, position, 1)?, true, shown)),
        Some((dim, size)) if is_cut((dim, size)) => {
            [0, size - EDGE].into_iter().try_for_each(|start| read_shown(view.narrow(dim, start, EDGE)?, false, shown))
        }
        _ => {
            view.to_vec().map(|elements| shown.extend(to_doubles(format_of(E::DTYPE), bytemuck::cast_slice(&elements))))
        }
    }
}

fn print(f: &mut fmt::Formatter, shape: &[usize], values: &[f64], dtype: DType, gpu: Option<usize>) -> fmt::Result {
    let mut suffixes = Vec::from_iter(gpu.map(|ordinal| format!("device='cuda:{ordinal}'")));
    if values.is_empty() && shape.len() != 1 {
        suffixes.push(format!("size=({})", format!("{shape:?}").trim_matches(['[', ']'])));
    }
    let Representation { in_checkpoints, pytorch_name, .. } = Representation::of(dtype);
    // `i32` and `u32` stand where PyTorch has `int64`, which like `bool` is named only if no element shows it.
    let is_named = match in_checkpoints {
        NumberFormat::F32 => false,
        NumberFormat::I64 | NumberFormat::BOOL => values.is_empty(),
        _ => true,
    };
    suffixes.extend(is_named.then(|| format!("dtype=torch.{pytorch_name}")));

    let (cells, width) = cells(values, dtype, f.precision().unwrap_or(PRECISION).min(MAX_PRECISION));
    let mut nesting = Nesting { cells: cells.into_iter(), width, is_summarised: is_summarised(shape) };
    let text = OPENING.to_string() + &if values.is_empty() { "[]".into() } else { nesting.text(shape, OPENING.len()) };
    f.write_str(&text)?;
    let mut column = text.lines().last().map_or(0, str::len) + 2;
    for suffix in suffixes {
        column += suffix.len() + 2;
        if column > LINE_WIDTH {
            column = OPENING.len() + suffix.len();
            write!(f, ",\n{:1$}{suffix}", "", OPENING.len())?;
        } else {
            write!(f, ", {suffix}")?;
        }
    }
    f.write_str(")")
}

/// Each element's text, and the width that they are padded to.
fn cells(values: &[f64], dtype: DType, precision: usize) -> (Vec<String>, usize) {
    let cells: Vec<String> = match dtype.kind() {
        Kind::Float => return float_cells(values, precision),
        Kind::Bool => values.iter().map(|&value| if value == 0.0 { "False" } else { "True" }.into()).collect(),
        Kind::Unsigned | Kind::Signed => values.iter().map(f64::to_string).collect(),
    };
    let width = cells.iter().map(String::len).max().unwrap_or(1);
    (cells, width)
}

/// Zeros, infinities and NaNs have no say in the notation or the width.
fn float_cells(values: &[f64], precision: usize) -> (Vec<String>, usize) {
    let deciding = || values.iter().copied().filter(|value| value.is_finite() && *value != 0.0);
    let magnitudes = || deciding().map(f64::abs);
    let (least, most) = (magnitudes().fold(f64::INFINITY, f64::min), magnitudes().fold(0.0, f64::max));
    let is_scientific = most / least > 1000.0 || most > 1e8 || least < 1e-4;
    let are_integers = deciding().all(|value| value.fract() == 0.0);
    let cell = |value: f64| {
        if !value.is_finite() {
            value.to_string().to_lowercase()
        } else if is_scientific {
            let text = format!("{value:.precision$e}");
            let (digits, exponent) = text.split_once('e').expect("it is in scientific notation");
            format!("{digits}e{:+03}", exponent.parse::<i32>().expect("an exponent is an integer"))
        } else if are_integers {
            format!("{value:.0}.")
        } else {
            format!("{value:.precision$}")
        }
    };
    (values.iter().copied().map(cell).collect(), deciding().map(|value| cell(value).len()).max().unwrap_or(1))
}

/// Puts brackets around the cells as it takes them.
struct Nesting {
    cells: alloc::vec::IntoIter<String>,
    width: usize,
    is_summarised: bool,
}

impl Nesting {
    /// `indent` is the column of its opening bracket.
    fn text(&mut self, shape: &[usize], indent: usize) -> String {
        let Some((&size, inner)) = shape.split_first() else {
            return format!("{:>1$}", self.cells.next().expect("each element that is shown has a cell"), self.width);
        };
        let shown = if self.is_summarised { size.min(2 * EDGE) } else { size };
        let mut parts: Vec<String> = (0..shown).map(|_| self.text(inner, indent + 1)).collect();
        if shown < size {
            parts.insert(EDGE, if inner.is_empty() { " ..." } else { "..." }.into());
        }
        let on_a_line = if inner.is_empty() { ((LINE_WIDTH - indent) / (self.width + 2)).max(1) } else { 1 };
        let lines: Vec<String> = parts.chunks(on_a_line).map(|line| line.join(", ")).collect();
        format!("[{}]", lines.join(&format!(",{}{}", "\n".repeat(inner.len().max(1)), " ".repeat(indent + 1))))
    }
}
