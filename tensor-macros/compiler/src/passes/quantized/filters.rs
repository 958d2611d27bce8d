//! A convolution with quantised filters. Each image is rounded to unsigned bytes, with one scale and zero point, so that
//! a whole window is summed in integers.

use super::quantization_of;
use crate::graph::{Convolution, DType, Function, Graph, Node, Op, Reduction, Value, Window};
use crate::size::Size;
use crate::target::Target;
use std::rc::Rc;
use tensor_abi::{Lines, SMALLEST_SCALE};

const LARGEST_BYTE: f64 = 255.0;

/// The output, if the target can read these filters in place. The image and the output are `[N, H, W, C]`.
pub(in crate::passes) fn convolve(
    graph: &mut Graph,
    spec: &Convolution,
    [image, filters]: [Value; 2],
    target: &Target,
) -> Option<Value> {
    let (shape, point) = (graph[filters].shape.clone(), Size::point(&graph[filters].shape));
    let (weight, index) = graph.viewed(filters, point.clone());
    let quantization = quantization_of(graph, weight).filter(|quantization| quantization.lines == Lines::Filters)?;
    let channels = shape[1].quotient_up(4) * 4;
    let stored = [shape[0].clone(), &shape[2] * &shape[3] * &channels];
    let is_whole = graph[weight].shape == stored
        && index == [point[0].clone(), (&point[2] * &shape[3] + &point[3]) * &channels + &point[1]];
    if !is_whole || spec.groups > 1 || target.quantized_lhs != DType::U8 {
        return None;
    }

    let (scale, zero) = scale_and_zero(graph, image);
    let (mut padded, mut axes) = (graph.pad(image, Window::new(3, Size::ZERO, 1), &channels, 0.0), spec.axes.clone());
    for (axis, window) in (1..).zip(&mut axes) {
        padded = graph.pad(padded, Window::new(axis, window.padding.into(), 1), &window.span(), 0.0);
        window.padding = 0;
        // Pixels that no window reads are not rounded.
        if window.kernel_size == 1 {
            padded = graph.slice(padded, Window::new(axis, Size::ZERO, window.stride), &window.output_size);
            window.stride = 1;
        }
    }
    let steps = in_steps(graph, padded, scale);
    let mut bytes = graph.cast(steps, DType::I32);
    if let Some(zero) = zero {
        let moved = with_broadcast(graph, Function::Add, bytes, zero);
        // Both ends of the range may have been rounded up.
        bytes = with_constant(graph, Function::Minimum, moved, LARGEST_BYTE);
    }
    let bytes = graph.cast(bytes, DType::U8);

    let output = [&graph[image].shape[0], &axes[0].output_size, &axes[1].output_size, &shape[0]].map(Size::clone);
    let (pixels, op) =
        (Size::product(&output[..3]), Op::Im2col { axes: Rc::new(axes), is_transposed: false, is_channels_last: true });
    let im2col = graph.derive(op, bytes, vec![pixels.clone(), stored[1].clone()]);
    let [codes, scales, sums] = [0, 1, 2].map(|table| graph.transpose(graph[weight].inputs[table]));
    let (op, inputs) = (Op::QuantizedMatmul(quantization), vec![im2col, codes, sums]);
    let products = graph.push(Node { op, inputs, shape: vec![pixels, shape[0].clone()], dtype: DType::I32 });

    let mut exact = graph.reshape(products, &output);
    if let Some(zero) = zero {
        let sums = graph.expand(sums, &output);
        let excess = with_broadcast(graph, Function::Mul, sums, zero);
        exact = graph.apply(Function::Sub, &[exact, excess]);
    }
    let floats = graph.cast(exact, DType::F32);
    Some([scales, scale].into_iter().fold(floats, |floats, scale| with_broadcast(graph, Function::Mul, floats, scale)))
}

/// Each image's range, widened to hold zero exactly. No image depends on the others in its batch. What comes from a ReLU
/// needs no zero point.
fn scale_and_zero(graph: &mut Graph, images: Value) -> (Value, Option<Value>) {
    let is_rectified = graph[graph.base(images)].op == Op::Apply(Function::Relu);
    // The ends are scaled before they are subtracted, since their difference could overflow.
    let mut end = |reduction: Reduction| {
        let extreme = graph.reduce(reduction, images, &[1, 2, 3]);
        let end = with_constant(graph, reduction.function(), extreme, 0.0);
        (end, with_constant(graph, Function::Mul, end, 1.0 / LARGEST_BYTE))
    };
    let ((_, above), below) = (end(Reduction::Max), (!is_rectified).then(|| end(Reduction::Min)));
    let scale = below.map_or(above, |(_, below)| graph.apply(Function::Sub, &[above, below]));
    let scale = with_constant(graph, Function::Maximum, scale, SMALLEST_SCALE.into());
    let zero = below.map(|(least, _)| {
        let distance = graph.apply(Function::Neg, &[least]);
        let steps = in_steps(graph, distance, scale);
        graph.cast(steps, DType::I32)
    });
    (scale, zero)
}

fn with_constant(graph: &mut Graph, function: Function, x: Value, number: f64) -> Value {
    let constant = graph.constant_like(number, x);
    graph.apply(function, &[x, constant])
}

fn with_broadcast(graph: &mut Graph, function: Function, x: Value, small: Value) -> Value {
    let expanded = graph.expand(small, &graph[x].shape.clone());
    graph.apply(function, &[x, expanded])
}

/// `x` as the nearest whole number of `scale`s.
fn in_steps(graph: &mut Graph, x: Value, scale: Value) -> Value {
    let one = graph.constant_like(1.0, scale);
    let inverse = graph.apply(Function::Div, &[one, scale]);
    let scaled = with_broadcast(graph, Function::Mul, x, inverse);
    graph.apply(Function::Round, &[scaled])
}
