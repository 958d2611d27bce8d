//! Where a tensor's elements lie in its storage.

use crate::size::Size;
use tensor_abi::{Backend, Encoding, Quantization};

pub(crate) const PANEL: i64 = tensor_abi::PANEL as i64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Layout {
    RowMajor,
    /// Dense, with the axes nested in this order, outermost first.
    Nested(Vec<usize>),
    /// Row-major, with each row of the last axis padded to this many elements.
    Pitched(Size),
    /// A layer's weight, with its outputs along this axis, before a target has chosen its encoding.
    Weight(usize),
    /// A quantised weight, before it is split into its tables. Its elements are counted as words.
    Quantized(Quantization),
    /// This axis is cut into panels, as `Encoding::Panels` defines.
    Panels(usize),
    /// A range along one axis of another storage, which is row-major.
    Within {
        storage: usize,
        whole: Vec<Size>,
        axis: usize,
        start: Size,
    },
}

impl Layout {
    /// The layout that a tensor of this `rank` has on `backend`.
    pub fn on(&self, backend: Backend, rank: usize) -> Layout {
        let &Layout::Weight(axis) = self else { return self.clone() };
        match backend.weight_encoding(rank).along(axis) {
            Encoding::RowMajor => Layout::RowMajor,
            Encoding::Panels | Encoding::InnerPanels(_) => Layout::Panels(axis),
            Encoding::ChannelsLast => Layout::Nested([0].into_iter().chain(2..rank).chain([1]).collect()),
        }
    }

    /// How many elements the memory holds, counting padding and the whole of an enclosing storage.
    /// A weight has room for any of its encodings.
    pub fn elements(&self, shape: &[Size]) -> Size {
        match self {
            Layout::RowMajor | Layout::Nested(_) => Size::product(shape),
            Layout::Pitched(pitch) => Size::product(&shape[..shape.len() - 1]) * pitch,
            Layout::Within { whole, .. } => Size::product(whole),
            Layout::Quantized(quantization) => Size::from(quantization.bytes(&constant_shape(shape)) as i64 / 4),
            Layout::Weight(axis) | Layout::Panels(axis) => {
                shape[*axis].quotient_up(PANEL) * PANEL * Size::product(shape[..*axis].iter().chain(&shape[axis + 1..]))
            }
        }
    }

    /// The address of the element at `index`, counted in elements.
    pub(crate) fn address(&self, shape: &[Size], index: &[Size]) -> Size {
        let nest = |outer: Size, axis: usize| (outer * &shape[axis] + &index[axis]).recombined();
        match self {
            Layout::RowMajor => (0..shape.len()).fold(Size::ZERO, nest),
            Layout::Pitched(pitch) => (0..shape.len() - 1).fold(Size::ZERO, nest) * pitch + &index[shape.len() - 1],
            Layout::Nested(order) => order.iter().copied().fold(Size::ZERO, nest),
            Layout::Within { whole, axis, start, .. } => {
                Layout::RowMajor.address(whole, index) + start * Size::product(whole.iter().skip(axis + 1))
            }
            Layout::Weight(_) | Layout::Quantized(_) => unreachable!("a weight has addresses only on a target"),
            Layout::Panels(axis) => {
                let (panel, lane) = (index[*axis].quotient(&PANEL.into()), index[*axis].remainder(&PANEL.into()));
                ((0..shape.len()).filter(|other| other != axis).fold(panel, nest) * PANEL + lane).recombined()
            }
        }
    }
}

/// The shape of a parameter, whose sizes are constants.
pub(crate) fn constant_shape(shape: &[Size]) -> Vec<usize> {
    shape.iter().map(|size| size.bound() as usize).collect()
}

/// An index below `extent`, written with one loop axis for the panel and one for the lane within it.
pub(crate) fn in_panels(extent: &Size, panel_axis: usize, lane_axis: usize) -> Size {
    if extent.bound() <= PANEL {
        return Size::axis(lane_axis, extent);
    }
    Size::axis(panel_axis, &extent.quotient_up(PANEL)) * PANEL + Size::axis(lane_axis, &PANEL.into())
}
