//! NumPy's file format.

use super::{TensorDataset, numbers, reading};
use crate::element::Element;
use crate::error::Result;
use ndarray_npy::npy::header::{Header, Layout};
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

impl<E: Element> TensorDataset<E> {
    /// Reads a `.npy` file in either byte order and either layout, and converts its numbers to `E`.
    /// Needs the cargo feature `npy`.
    ///
    /// # Errors
    /// If the file cannot be read, is damaged, does not hold plain numbers, or has one that an
    /// integer `E` cannot hold.
    pub fn read_npy(path: impl AsRef<Path>) -> Result<Self> {
        reading(path.as_ref(), || {
            let mut file = BufReader::new(File::open(&path)?);
            let Header { type_descriptor, layout, shape } =
                Header::from_reader(&mut file).map_err(|error| format!("it has no whole .npy header ({error})"))?;
            let code = type_descriptor.as_string().ok_or("it holds records, not plain numbers")?;
            let stored = numbers::read(file, code, &shape)?;
            let data = if layout == Layout::Fortran { to_row_major(&stored, &shape) } else { stored };
            Ok(TensorDataset::new(data, shape)?)
        })
    }
}

fn to_row_major<E: Copy>(column_major: &[E], shape: &[usize]) -> Vec<E> {
    // The two layouts have the same digits, in opposite orders.
    let position = |index: usize| {
        shape.iter().rev().fold((0, index), |(position, rest), size| (position * size + rest % size, rest / size)).0
    };
    (0..column_major.len()).map(|index| column_major[position(index)]).collect()
}
