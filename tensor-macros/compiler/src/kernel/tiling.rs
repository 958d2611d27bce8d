//! How a kernel's points are divided among lanes, threads and blocks. A target chooses it, and its emitter follows it.

use super::grid::{Blocks, Owners, Teams};
use super::jam::Jam;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tiling {
    Simd(Simd),
    Teams(Teams),
    Owners(Owners),
    Blocks(Blocks),
}

/// The tiling of a target whose threads each run vector code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Simd {
    /// Lanes run along this axis.
    pub vector_axis: Option<usize>,
    /// The fewest units that a thread takes. A unit is a panel of the vector axis, or a row if that axis is reduced.
    pub grain: i64,
    /// Whether two vectors are computed at a time, to hide latency.
    pub is_interleaved: bool,
    /// How many neighbouring panels of the vector axis are summed together, if it is more than one.
    pub panels: Option<i64>,
    pub jam: Option<Jam>,
    /// In a call with at least this many points, stores bypass the caches.
    pub streams_from: Option<i64>,
    /// Whether a matmul is compiled for its own sizes, and not run by the shared routine.
    pub is_specialized: bool,
    /// Sizes from this on need not be constants in the code, which other kernels can then share.
    pub shares_sizes_from: Option<i64>,
    /// Whether a matmul prefetches what its epilogue touches.
    pub prefetches: bool,
}

impl fmt::Display for Tiling {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Tiling::Simd(Simd {
                vector_axis,
                is_interleaved,
                panels,
                jam,
                streams_from,
                is_specialized,
                prefetches,
                ..
            }) => {
                f.write_str(&vector_axis.map_or("one lane".into(), |axis| format!("lanes along {axis}")))?;
                panels.iter().try_for_each(|panels| write!(f, ", {panels} panels wide"))?;
                if let Some(Jam { axis, copies, .. }) = jam {
                    write!(f, ", {copies} at a time along {axis}")?;
                }
                let choices = [
                    (is_interleaved, "interleaved"),
                    (streams_from.is_some(), "streamed"),
                    (is_specialized, "specialized"),
                    (prefetches, "prefetched"),
                ];
                choices.iter().filter(|choice| choice.0).try_for_each(|choice| write!(f, ", {}", choice.1))
            }
            Tiling::Teams(teams) => teams.fmt(f),
            Tiling::Owners(owners) => owners.fmt(f),
            Tiling::Blocks(blocks) => blocks.fmt(f),
        }
    }
}
