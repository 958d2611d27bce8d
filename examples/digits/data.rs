//! The handwritten digits in `../data`.

use anyhow::{Context, Result};
use flate2::read::GzDecoder;
use tensor_core::data::TensorDataset;
use tensor_examples::mnist::{self, Images};

/// For training and for testing. Every fifth image is held out.
pub fn bundled_digits() -> Result<[Images; 2]> {
    let table = std::io::read_to_string(GzDecoder::new(&include_bytes!("../data/digits.csv.gz")[..]))?;
    let part = |is_test: bool| {
        let (mut pixels, mut labels) = (Vec::new(), Vec::new());
        for (_, row) in table.lines().enumerate().filter(|(index, _)| (index % 5 == 0) == is_test) {
            let numbers = row.split(',').map(str::parse).collect::<Result<Vec<u32>, _>>()?;
            let (&label, levels) = numbers.split_last().context("a row of the digits is empty")?;
            pixels.extend(levels.iter().map(|level| (level * 255 / 16) as u8));
            labels.push(label);
        }
        let count = labels.len();
        mnist::labelled(TensorDataset::new(pixels, [count, 8, 8])?, TensorDataset::new(labels, [count])?)
    };
    Ok([part(false)?, part(true)?])
}
