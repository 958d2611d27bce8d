//! Sliding windows, and the convolutions that sum over them.

use super::{Graph, Node, Op, Value, Window};
use crate::size::Size;
use std::rc::Rc;

/// A window's way along one axis. Output `o` has tap `t` at `o * step + t * dilation - padding`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Slide {
    pub outputs: Size,
    pub taps: i64,
    pub step: i64,
    pub dilation: i64,
    pub padding: i64,
}

impl Slide {
    /// From the first position that it reads to the last.
    fn span(&self) -> Size {
        (&self.outputs - 1) * self.step + ((self.taps - 1) * self.dilation + 1)
    }
}

/// The sum of `input * weight * output` over a convolution's terms is linear in each of the three.
/// Its derivatives are the convolution, the transposed convolution and the weight's gradient.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    /// `[N, C, H, W]`.
    Input,
    /// `[O, C / groups, taps, taps]`.
    Weight,
    /// `[N, O, outputs, outputs]`.
    Output,
}

impl Part {
    pub(crate) fn others(self) -> [Part; 2] {
        match self {
            Part::Input => [Part::Weight, Part::Output],
            Part::Weight => [Part::Input, Part::Output],
            Part::Output => [Part::Input, Part::Weight],
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Convolution {
    pub slides: [Slide; 2],
    pub groups: i64,
}

impl Graph {
    /// `inputs` are the other two parts, and all three shapes fit `convolution`.
    pub fn convolve(&mut self, part: Part, convolution: Rc<Convolution>, inputs: [Value; 2], shape: &[Size]) -> Value {
        let dtype = self[inputs[0]].dtype;
        self.push(Node { op: Op::Convolve(part, convolution), inputs: inputs.into(), shape: shape.to_vec(), dtype })
    }

    /// Turns each axis from `first` on into two: its slide's outputs and taps. Padding holds `filler`.
    pub fn windows(&mut self, mut x: Value, first: usize, slides: &[Slide], filler: f64) -> Value {
        // Windows that tile an axis only cut it up, so their gradient needs no sum.
        let tiles = |slide: &Slide| slide.taps == slide.step && slide.dilation == 1;
        for (offset, slide) in slides.iter().enumerate().filter(|(_, slide)| tiles(slide)) {
            x = self.pad(x, Window::new(first + offset, slide.padding.into(), 1), &slide.span(), filler);
        }
        let shape = self[x].shape.clone();
        let with_taps = |sheared: &dyn Fn(&Slide) -> i64| {
            let pairs = slides.iter().zip(&shape[first..]).flat_map(|(slide, size)| match tiles(slide) {
                true => [slide.outputs.clone(), slide.taps.into()],
                false => [size.clone(), sheared(slide).into()],
            });
            [&shape[..first], &pairs.collect::<Vec<_>>(), &shape[first + slides.len()..]].concat()
        };
        x = self.reshape(x, &with_taps(&|_| 1));
        x = self.expand(x, &with_taps(&|slide| slide.taps));
        for (offset, slide) in slides.iter().enumerate().filter(|(_, slide)| !tiles(slide)) {
            let axis = first + 2 * offset;
            x = self.pad(x, Window::new(axis, slide.padding.into(), 1), &slide.span(), filler);
            let sheared =
                Window { shear: Some((axis + 1, slide.dilation)), ..Window::new(axis, Size::ZERO, slide.step) };
            x = self.slice(x, sheared, &slide.outputs);
        }
        x
    }

    /// Applies `change`, which may add batch axes, to an operand or to the image that it is patches of.
    pub(crate) fn beneath_patches(&mut self, operand: Value, change: impl FnOnce(&mut Graph, Value) -> Value) -> Value {
        let Node { op: op @ Op::Patches { .. }, inputs, shape, .. } = self[operand].clone() else {
            return change(self, operand);
        };
        let image = change(self, inputs[0]);
        let batch = &self[image].shape[..self[image].shape.len() - 4];
        self.derive(op, image, [batch, &shape[shape.len() - 2..]].concat())
    }
}
