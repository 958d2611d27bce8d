//! Lowers each part of a convolution to matmuls or, where each group has few channels, directly to sums over windows.
//! Images are `[N, H, W, C]` here, and weights keep PyTorch's order.

mod direct;
mod matmuls;

use crate::graph::{Convolution, DType, Graph, Part, Value, Window, WindowAxis};
use crate::size::Size;
use crate::target::{ChannelsLast, NarrowConvolutions, Target};

/// `inputs` are the other two parts. `shape` is the result's, with its channels first.
pub(super) fn lower(
    graph: &mut Graph,
    part: Part,
    spec: &Convolution,
    inputs: [Value; 2],
    shape: &[Size],
    target: &Target,
) -> Value {
    let image = part.others().iter().position(|&other| other == Part::Input);
    let padded = image
        .zip(target.channels_last)
        .and_then(|(image, order)| Some((image, padded_channels(graph, inputs[image], spec, order)?)));
    let Some((image, channels)) = padded else { return lower_whole(graph, part, spec, inputs, shape, target) };
    // The image and the weight both get the channels, and a weight's gradient loses them again.
    let (mut inputs, window) = (inputs, |axis: usize| Window::new(axis, Size::ZERO, 1));
    inputs[image] = graph.pad(inputs[image], window(3), &channels, 0.0);
    if part == Part::Output {
        inputs[1 - image] = graph.pad(inputs[1 - image], window(1), &channels, 0.0);
        return lower_whole(graph, part, spec, inputs, shape, target);
    }
    let whole = lower_whole(graph, part, spec, inputs, &[&shape[..1], &[channels], &shape[2..]].concat(), target);
    graph.slice(whole, window(1), &shape[1])
}

/// The channels that `image` should have, if that is more than it has.
fn padded_channels(graph: &Graph, image: Value, spec: &Convolution, order: ChannelsLast) -> Option<Size> {
    let (channels, pixels) = graph[image].shape.split_last().expect("an image has channels");
    let read_as = if graph.provenance.marks.may_round { DType::Bf16 } else { graph[image].dtype };
    let pack = order.pack_bytes / read_as.bytes() as i64;
    let is_worthwhile = spec.groups == 1
        && spec.axes.iter().any(|axis| axis.kernel_size > 1)
        && Size::product(pixels).bound() >= order.pads_from_pixels;
    Some(channels.quotient_up(pack) * pack).filter(|padded| is_worthwhile && padded != channels)
}

fn lower_whole(
    graph: &mut Graph,
    part: Part,
    spec: &Convolution,
    inputs: [Value; 2],
    shape: &[Size],
    target: &Target,
) -> Value {
    let weight = part.others().iter().position(|&other| other == Part::Weight);
    let weight = weight.map_or(shape, |position| &graph[inputs[position]].shape);
    let groups = Size::from(spec.groups);
    let (group_outputs, group_inputs) = (weight[0].quotient(&groups), weight[1].clone());
    let (is_channels_last, narrow) = (target.channels_last.is_some(), target.narrow_convolutions);
    let mut lowering = Lowering { graph, groups, group_inputs, group_outputs, is_channels_last, narrow };
    let ([first, second], windows) = (inputs, &spec.axes);
    let result = match (part, lowering.is_direct(part, windows)) {
        (Part::Output, true) => lowering.direct_output(first, second, windows),
        (Part::Output, false) => lowering.output(first, second, windows),
        (Part::Input, true) => lowering.direct_input(first, second, windows, &shape[2..]),
        (Part::Input, false) => lowering.input(first, second, windows, &shape[2..]),
        (Part::Weight, true) => lowering.direct_weight(first, second, windows),
        (Part::Weight, false) => lowering.weight(first, second, windows),
    };
    let order = if part == Part::Weight { [0, 1, 2, 3] } else { [0, 2, 3, 1] };
    graph.reshape(result, &order.map(|axis| shape[axis].clone()))
}

/// Each method gives its result's elements in the right order, and the caller reshapes them.
struct Lowering<'a> {
    graph: &'a mut Graph,
    groups: Size,
    group_inputs: Size,
    group_outputs: Size,
    is_channels_last: bool,
    narrow: Option<NarrowConvolutions>,
}

impl Lowering<'_> {
    /// Inserts zeros between the pixels of `output` along the chosen axes, whose windows then have a stride of 1.
    fn unstrided(
        &mut self,
        mut output: Value,
        windows: &[WindowAxis; 2],
        is_chosen: impl Fn(&WindowAxis) -> bool,
    ) -> (Value, [WindowAxis; 2]) {
        let mut windows = windows.clone();
        for (axis, window) in
            windows.iter_mut().enumerate().filter(|(_, window)| window.stride > 1 && is_chosen(window))
        {
            let length = (&window.output_size - 1) * window.stride + 1;
            output = self.graph.pad(output, Window::new(1 + axis, Size::ZERO, window.stride), &length, 0.0);
            window.stride = 1;
        }
        (output, windows)
    }

    fn image_shape(&self, image: Value) -> [Size; 4] {
        self.graph[image].shape.clone().try_into().expect("a convolution's parts have four axes")
    }
}

/// For windows with a stride of 1, those over the output that meet each input. Their positions are in reverse order.
fn backwards(windows: &[WindowAxis; 2], input_sizes: &[Size]) -> [WindowAxis; 2] {
    [0, 1].map(|axis| {
        let WindowAxis { kernel_size, dilation, padding, .. } = windows[axis];
        let padding = (kernel_size - 1) * dilation - padding;
        WindowAxis { output_size: input_sizes[axis].clone(), padding, ..windows[axis] }
    })
}
