//! Writes each part of a convolution as products over patches, or, where each group has one input
//! channel, as sums over windows. Images are `[N, H, W, C]` here, and weights keep PyTorch's order.

use crate::graph::{Convolution, Function, Graph, Op, Part, Reduction, Slide, Value, Window};
use crate::layout::Layout;
use crate::size::Size;
use std::rc::Rc;

/// `inputs` are the other two parts. `shape` is the result's, with its channels first.
pub(crate) fn lower(graph: &mut Graph, part: Part, spec: &Convolution, inputs: [Value; 2], shape: &[Size]) -> Value {
    let weight = part.others().iter().position(|&other| other == Part::Weight);
    let weight = weight.map_or(shape, |position| &graph[inputs[position]].shape);
    let groups = Size::from(spec.groups);
    let (group_outputs, group_inputs) = (weight[0].quotient(&groups), weight[1].clone());
    let is_depthwise = spec.groups > 1 && group_inputs.is(1);
    let mut lowering = Lowering { graph, groups, group_inputs, group_outputs, is_depthwise };
    let result = match part {
        Part::Output => lowering.output(inputs[0], inputs[1], &spec.slides),
        Part::Input => lowering.input(inputs[0], inputs[1], &spec.slides, &shape[2..]),
        Part::Weight => {
            let weight = lowering.weight(inputs[0], inputs[1], &spec.slides);
            return graph.reshape(weight, shape);
        }
    };
    graph.reshape(result, &[0, 2, 3, 1].map(|axis| shape[axis].clone()))
}

/// Its methods give their results' elements in the right order, in any shape.
struct Lowering<'a> {
    graph: &'a mut Graph,
    groups: Size,
    group_inputs: Size,
    group_outputs: Size,
    is_depthwise: bool,
}

impl Lowering<'_> {
    fn output(&mut self, input: Value, weight: Value, slides: &[Slide; 2]) -> Value {
        if self.is_depthwise {
            let weight = self.depthwise_weight(weight);
            return self.sum_of_windows(input, weight, slides, &[2, 4]);
        }
        let features = Size::product(&self.graph[weight].shape[1..]);
        let matrix = self.graph.reshape(weight, &[self.groups.clone(), self.group_outputs.clone(), features]);
        let matrix = self.graph.transpose(matrix);
        self.multiply_patches(input, matrix, slides)
    }

    fn weight(&mut self, input: Value, output: Value, slides: &[Slide; 2]) -> Value {
        let [images, height, width, _] = self.image_shape(output);
        let channels = [self.groups.clone(), self.group_outputs.clone()];
        if self.is_depthwise {
            let output =
                self.graph.reshape(output, &[&[images, height, Size::ONE, width, Size::ONE][..], &channels].concat());
            let sums = self.sum_of_windows(input, output, slides, &[0, 1, 3]);
            return self.graph.permute(sums, &[5, 6, 0, 1, 2, 3, 4]);
        }
        let output = self.graph.reshape(output, &[&[images * height * width][..], &channels].concat());
        let (patches, output) = (self.patches(input, slides, true), self.graph.permute(output, &[1, 0, 2]));
        let product = self.graph.product(patches, output);
        self.graph.transpose(product)
    }

    /// The input's positions that are equal modulo the step, a phase, all meet the same taps. So each
    /// phase is a convolution of the output with a step of 1, and none multiplies by inserted zeros.
    fn input(&mut self, weight: Value, mut output: Value, slides: &[Slide; 2], sizes: &[Size]) -> Value {
        let mut slides = slides.clone();
        for (axis, slide) in slides.iter_mut().enumerate() {
            if slide.step > 1 && (self.is_depthwise || slide.dilation > 1) {
                let length = (&slide.outputs - 1) * slide.step + 1;
                output = self.graph.pad(output, Window::new(1 + axis, Size::ZERO, slide.step), &length, 0.0);
                slide.step = 1;
            }
        }
        let steps = [slides[0].step, slides[1].step];
        let rounds = [0, 1].map(|axis| {
            let Slide { step, padding, .. } = slides[axis];
            (&sizes[axis] + padding.rem_euclid(step)).quotient_up(step)
        });
        // The slide over the output for the phase that starts at tap `first`.
        let backwards = |axis: usize, first: i64| {
            let Slide { taps, step, dilation, padding, .. } = slides[axis];
            let taps = (taps - first + step - 1) / step;
            Slide {
                outputs: rounds[axis].clone(),
                taps,
                step: 1,
                dilation,
                padding: (taps - 1) * dilation - padding.div_euclid(step),
            }
        };
        if self.is_depthwise {
            let weight = self.depthwise_weight(weight);
            let flipped = [2, 4].into_iter().fold(weight, |weight, axis| self.graph.flip(weight, axis));
            return self.sum_of_windows(output, flipped, &[backwards(0, 0), backwards(1, 0)], &[2, 4, 6]);
        }

        // Phases with equally many taps are just more columns of one product.
        let together = if slides.iter().all(|slide| slide.taps % slide.step == 0) { steps } else { [1, 1] };
        let images = self.graph[output].shape[0].clone();
        let firsts = |axis: usize| (0..steps[axis]).step_by(together[axis] as usize);
        let mut phases = Vec::new();
        for first in firsts(0).flat_map(|row| firsts(1).map(move |column| [row, column])) {
            let own = [backwards(0, first[0]), backwards(1, first[1])];
            let (count, groups, inputs) =
                (Size::from(together[0] * together[1]), self.groups.clone(), self.group_inputs.clone());
            let shape = [images.clone(), rounds[0].clone(), rounds[1].clone(), count.clone(), &groups * &inputs];
            if own.iter().any(|slide| slide.taps == 0) {
                phases.push(self.graph.constant(0.0, &shape, self.graph[output].dtype));
                continue;
            }
            let taps = [0, 1].map(|axis| Slide {
                outputs: together[axis].into(),
                taps: own[axis].taps,
                step: 1,
                dilation: steps[axis],
                padding: -first[axis],
            });
            let matrix = self.backwards_matrix(weight, &taps);
            let product = self.multiply_patches(output, matrix, &own);
            let product = self.graph.reshape(product, &[Size::product(&shape[..3]), groups, count, inputs]);
            let product = self.graph.permute(product, &[0, 2, 1, 3]);
            phases.push(self.graph.reshape(product, &shape));
        }

        let (joined, channels) = (self.graph.concat(&phases, 3), &self.groups * &self.group_inputs);
        let ([height, width], [down, across]) = (rounds, steps.map(Size::from));
        let whole = [images.clone(), &height * &down, &width * &across, channels.clone()];
        let apart = self.graph.reshape(joined, &[images, height, width, down, across, channels]);
        let interleaved = self.graph.permute(apart, &[0, 1, 3, 2, 4, 5]);
        (0..2).fold(self.graph.reshape(interleaved, &whole), |whole, axis| {
            let start = slides[axis].padding.rem_euclid(steps[axis]);
            self.graph.slice(whole, Window::new(1 + axis, start.into(), 1), &sizes[axis])
        })
    }

    /// For each group, output channels and reversed taps by phases and input channels.
    fn backwards_matrix(&mut self, weight: Value, taps: &[Slide; 2]) -> Value {
        let chosen = self.graph.windows(weight, 2, taps, 0.0);
        let flipped = [3, 5].into_iter().fold(chosen, |chosen, axis| self.graph.flip(chosen, axis));
        let turned = self.graph.permute(flipped, &[0, 3, 5, 2, 4, 1]);
        let depth = &self.group_outputs * (taps[0].taps * taps[1].taps);
        let columns = &self.group_inputs * &taps[0].outputs * &taps[1].outputs;
        // Copied here, where each axis is still a loop of its own.
        let is_pointwise = self.graph[weight].shape[2..].iter().all(|size| size.is(1));
        let turned = if is_pointwise { turned } else { self.graph.copy(turned) };
        self.graph.reshape(turned, &[self.groups.clone(), depth, columns])
    }

    /// Pixels by groups by the columns of `matrix`.
    fn multiply_patches(&mut self, image: Value, matrix: Value, slides: &[Slide; 2]) -> Value {
        let patches = self.patches(image, slides, false);
        let product = self.graph.product(patches, matrix);
        self.graph.permute(product, &[1, 0, 2])
    }

    /// For each group, pixels by channels and taps, or the transpose.
    fn patches(&mut self, image: Value, slides: &[Slide; 2], transposed: bool) -> Value {
        let [images, height, width, channels] = self.image_shape(image);
        let (groups, channels) = (self.groups.clone(), channels.quotient(&self.groups));
        let pixels = &images * &slides[0].outputs * &slides[1].outputs;
        let mut shape = vec![groups.clone(), pixels, &channels * (slides[0].taps * slides[1].taps)];
        let is_pointwise = slides
            .iter()
            .zip([&height, &width])
            .all(|(slide, size)| (slide.taps, slide.step, slide.padding) == (1, 1, 0) && slide.outputs == *size);
        let grouped = self.graph.reshape(image, &[images, height, width, groups, channels]);
        let grouped = self.graph.permute(grouped, &[3, 0, 1, 2, 4]);
        if is_pointwise {
            let matrix = self.graph.reshape(grouped, &shape);
            return if transposed { self.graph.transpose(matrix) } else { matrix };
        }
        if transposed {
            shape.swap(1, 2);
        }
        self.graph.derive(Op::Patches { slides: Rc::new(slides.clone()), transposed }, grouped, shape)
    }

    /// The axes are images, rows, taps down, columns, taps across, groups, and channels in a group.
    fn sum_of_windows(&mut self, image: Value, factor: Value, slides: &[Slide; 2], axes: &[usize]) -> Value {
        let [images, height, width, channels] = self.image_shape(image);
        let grouped =
            self.graph.reshape(image, &[images, height, width, self.groups.clone(), channels.quotient(&self.groups)]);
        let windows = self.graph.windows(grouped, 1, slides, 0.0);
        let mut shape = self.graph[windows].shape.clone();
        shape[6] = self.group_outputs.clone();
        let factors = [windows, factor].map(|factor| self.graph.expand(factor, &shape));
        let terms = self.graph.apply(Function::Mul, &factors);
        self.graph.reduce(Reduction::Sum, terms, axes)
    }

    /// In the axes of `sum_of_windows`, with neighbouring channels side by side in memory.
    fn depthwise_weight(&mut self, weight: Value) -> Value {
        let [_, _, down, across] = self.image_shape(weight);
        let is_packed =
            matches!(self.graph[weight].op, Op::Load(storage) if self.graph.storages[storage].layout == Layout::Panels);
        let turned = self.graph.permute(weight, &[1, 2, 3, 0]);
        let turned = if is_packed { turned } else { self.graph.copy(turned) };
        let (groups, outputs) = (self.groups.clone(), self.group_outputs.clone());
        self.graph.reshape(turned, &[Size::ONE, Size::ONE, down, Size::ONE, across, groups, outputs])
    }

    fn image_shape(&self, image: Value) -> [Size; 4] {
        self.graph[image].shape.clone().try_into().expect("a convolution's parts have four axes")
    }
}
