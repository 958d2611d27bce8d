//! How a parameter's elements lie in its bytes, on each back end.

use crate::PANEL;

/// A kind of device. Each has its own plan for an entry point, and its own encodings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Backend {
    Cpu,
    Cuda,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Encoding {
    RowMajor,
    /// `[N, rest..]` is stored as `[ceil(N / PANEL), rest.., PANEL]`, padded with zeros.
    Panels,
    /// As `Panels`, for this later axis: `[K, N]` is stored as `[ceil(N / PANEL), K, PANEL]`.
    InnerPanels(usize),
    /// `[N, C, rest..]` is stored as `[N, rest.., C]`.
    ChannelsLast,
}

impl Backend {
    pub const ALL: [Backend; 2] = [Backend::Cpu, Backend::Cuda];

    /// Of a layer's weight with so many dimensions, whose first counts the outputs. All else is row-major.
    pub const fn weight_encoding(self, rank: usize) -> Encoding {
        match (self, rank) {
            (Backend::Cpu, _) => Encoding::Panels,
            // Both let a warp read along K, which a convolution visits with the channels innermost.
            (Backend::Cuda, ..=2) => Encoding::RowMajor,
            (Backend::Cuda, _) => Encoding::ChannelsLast,
        }
    }
}

impl Encoding {
    /// The encoding of a weight whose outputs are along `axis`, if this is that of one whose outputs come first.
    pub const fn along(self, axis: usize) -> Encoding {
        match (self, axis) {
            (_, 0) => self,
            (Encoding::Panels, _) => Encoding::InnerPanels(axis),
            _ => Encoding::RowMajor,
        }
    }

    /// With padding.
    pub fn elements(self, shape: &[usize]) -> usize {
        match (self, shape) {
            (Encoding::Panels, [outputs, rest @ ..]) => {
                outputs.next_multiple_of(PANEL) * rest.iter().product::<usize>()
            }
            (Encoding::InnerPanels(axis), _) => {
                shape.iter().product::<usize>() / shape[axis] * shape[axis].next_multiple_of(PANEL)
            }
            _ => shape.iter().product(),
        }
    }
}
