//! Scores and shows what the model makes of held-out images.

use crate::Pairs;
use crate::net::{BATCH, SIDE, UNet, UNetPredict};
use anyhow::{Context, Result};
use image::{Rgb, RgbImage};
use std::path::Path;
use tensor_core::data::{DataLoader, Dataset};
use tensor_core::prelude::*;

const AREA: usize = SIDE * SIDE;
/// Between the tiles of the picture.
const GAP: usize = 2;

pub struct Validation {
    loader: DataLoader<Pairs>,
    ws: Workspace<UNetPredict>,
}

impl Validation {
    pub fn new(cpu: &Cpu, held_out: impl Dataset<Batch = Pairs>) -> Result<Validation> {
        let loader = DataLoader::builder(held_out).batch_size(BATCH).num_workers(1).build()?;
        Ok(Validation { loader, ws: Workspace::new(cpu)? })
    }

    /// The mean of the images' Dice scores.
    pub fn dice(&mut self, model: &UNet) -> Result<f64> {
        let (mut batches, mut scores) = (self.loader.epoch(0), Vec::new());
        while let Some((images, masks)) = batches.next_batch()? {
            let predictions = model.predict(&mut self.ws, images)?.to_vec()?;
            scores.extend(predictions.chunks(AREA).zip(masks.chunks(AREA)).map(|(one, other)| dice(one, other)));
        }
        Ok(scores.iter().sum::<f64>() / scores.len() as f64)
    }

    /// Writes a picture of the first batch, with a row each of inputs, masks and predictions.
    pub fn draw(&mut self, model: &UNet, path: &Path) -> Result<()> {
        let mut batches = self.loader.epoch(0);
        let (images, masks) = batches.next_batch()?.context("no image is held out")?;
        let predictions = model.predict(&mut self.ws, images)?.to_vec()?;
        let [width, height] = [masks.len() / AREA, 3].map(|tiles| (tiles * (SIDE + GAP) - GAP) as u32);
        let picture = RgbImage::from_fn(width, height, |x, y| {
            let [(sample, x), (row, y)] = [x, y].map(|at| (at as usize / (SIDE + GAP), at as usize % (SIDE + GAP)));
            Rgb([0, 1, 2].map(|channel| match row {
                _ if x >= SIDE || y >= SIDE => 128,
                0 => images[(3 * sample + channel) * AREA + y * SIDE + x],
                1 => 255 * masks[sample * AREA + y * SIDE + x],
                _ => 255 * predictions[sample * AREA + y * SIDE + x],
            }))
        });
        picture.save(path).with_context(|| format!("cannot write {}", path.display()))
    }
}

/// Twice the overlap, over the sum of the areas. Two empty masks agree.
fn dice(one: &[u8], other: &[u8]) -> f64 {
    let overlap: u32 = one.iter().zip(other).map(|(one, other)| u32::from(one & other)).sum();
    let areas: u32 = one.iter().chain(other).copied().map(u32::from).sum();
    if areas == 0 { 1.0 } else { 2.0 * f64::from(overlap) / f64::from(areas) }
}

#[test]
fn dice_measures_overlap() {
    assert_eq!([dice(&[1, 1, 1, 0], &[1, 0, 0, 0]), dice(&[1, 0], &[0, 1]), dice(&[0], &[0])], [0.5, 0.0, 1.0]);
}
