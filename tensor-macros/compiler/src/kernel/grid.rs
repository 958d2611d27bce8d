//! The tilings for blocks of threads that each run scalar code.

use super::LoopNest;
use crate::size::Size;
use std::fmt;
use tensor_abi::cuda::WARP;

/// A thread takes `width` neighbouring points of `axis` at a time, and neighbouring threads take neighbouring packs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Packs {
    pub axis: usize,
    pub width: i64,
}

/// `size` threads share each pack of the kept axes. A map's teams have one, as do those of a scatter that runs serially.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Teams {
    /// A kernel of one point has none.
    pub packs: Option<Packs>,
    pub size: i64,
    /// Whether what several sweeps load stays in registers between them.
    pub holds_rows: bool,
}

/// `count` warps share a scatter's targets, for each point of the kept axes. Along `columns` a warp has a pack in each lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Owners {
    pub columns: Option<Packs>,
    pub count: i64,
}

/// A matmul's blocks. With both a tile and a thin path, each call's rows choose between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Blocks {
    pub tile: Option<BlockTile>,
    pub thin: Option<Thin>,
    pub lhs: Reading,
    pub rhs: Reading,
    /// The epilogue's packs. It loads for `slots` of them before it stores any.
    pub results: Packs,
    pub slots: i64,
}

/// A block's `rows` by `columns` results, and its pipeline of `stages`, each with `k` terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BlockTile {
    pub rows: i64,
    pub columns: i64,
    pub k: i64,
    pub stages: i64,
    pub warps_down: i64,
    pub shared_bytes: i64,
}

/// For a few rows, `blocks` blocks of each batch share out strips of so many `columns`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Thin {
    pub columns: i64,
    pub blocks: i64,
}

/// An operand is read in aligned packs of `width` elements, along K or else along its rows or columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reading {
    pub is_k_major: bool,
    pub width: i64,
    /// Whether the last pack of a run may be partial.
    pub is_ragged: bool,
    /// Whether neighbouring threads go along the other axis, as suits an image whose pixels have one pack each.
    pub is_across: bool,
}

impl Packs {
    /// How many packs `axes` have.
    pub(crate) fn count(self, nest: &LoopNest, axes: &[usize]) -> Size {
        let extent = |&axis: &usize| nest.axes[axis].quotient_up(if axis == self.axis { self.width } else { 1 });
        Size::product(&axes.iter().map(extent).collect::<Vec<_>>())
    }
}

impl Owners {
    /// How many warps each owner has for the `kept` axes.
    pub(crate) fn warps(self, nest: &LoopNest, kept: &[usize]) -> Size {
        match self.columns {
            Some(packs) => Packs { width: packs.width * WARP as i64, ..packs }.count(nest, kept),
            None => nest.points_along(!nest.reduced),
        }
    }
}

impl fmt::Display for Packs {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "packs of {} along {}", self.width, self.axis)
    }
}

impl fmt::Display for Teams {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Some(packs) = self.packs else { return f.write_str("one thread") };
        write!(f, "{packs}")?;
        if self.size > 1 {
            write!(f, ", teams of {}", self.size)?;
        }
        f.write_str(if self.holds_rows { ", held in registers" } else { "" })
    }
}

impl fmt::Display for Owners {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} owners", self.count)?;
        self.columns.iter().try_for_each(|packs| write!(f, ", {packs}"))
    }
}

impl fmt::Display for Blocks {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let tile = self.tile.map(|BlockTile { rows, columns, k, .. }| format!("tiles of {rows} x {columns} x {k}"));
        let thin = self.thin.map(|thin| format!("strips of {}", thin.columns));
        let paths = Vec::from_iter(tile.into_iter().chain(thin)).join(" or ");
        write!(f, "{paths}, read in packs of {} and {}", self.lhs.width, self.rhs.width)
    }
}
