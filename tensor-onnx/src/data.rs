//! Reads a tensor's numbers, from the model's file or from one beside it.

use crate::graph::{Dequantized, Place, Tensor};
use crate::wire::{Wire, damaged, varints};
use crate::{Element, Result};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

pub struct Data<'a> {
    pub wire: Wire<'a>,
    /// A model in memory has none.
    pub path: Option<PathBuf>,
}

/// The file and its length. A pipe has none, and opening one may block.
pub fn open(path: &Path) -> Result<(File, u64)> {
    let metadata = path.metadata().map_err(|error| error.to_string())?;
    if !metadata.is_file() {
        return Err("it is not a regular file".into());
    }
    File::open(path).map(|file| (file, metadata.len())).map_err(|error| error.to_string())
}

impl Data<'_> {
    /// Its little-endian numbers, of the unpacked type.
    pub fn bytes(&mut self, tensor: &Tensor) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        match &tensor.place {
            _ if tensor.element.bits() == 0 => return Err(format!("it has a tensor of {}", tensor.element.name())),
            Place::Inside { parts, are_varints } => {
                parts.iter().try_for_each(|part| self.wire.append(part, &mut bytes))?;
                if *are_varints {
                    let width = tensor.element.bits().div_ceil(8) as usize;
                    bytes = varints(&bytes)?
                        .iter()
                        .flat_map(|number| number.to_le_bytes().into_iter().take(width))
                        .collect();
                }
            }
            Place::External { location, offset } => {
                let read = self.external(location, *offset, tensor.bytes());
                bytes = read.map_err(|why| format!("its external data {location:?} cannot be read: {why}"))?;
            }
            Place::Memory(own) => bytes.clone_from(own),
            Place::Dequantized(parts) => bytes = self.dequantized(parts)?,
        }
        if bytes.len() as u64 != tensor.bytes() {
            return damaged(&format!("a tensor of shape {:?} has another number of elements", tensor.shape));
        }
        let halves = bytes.iter().flat_map(|&byte| [byte << 4, byte]).take(tensor.len());
        Ok(match tensor.element {
            Element::Int4 => halves.map(|high| (high as i8 >> 4) as u8).collect(),
            Element::Uint4 => halves.map(|high| high >> 4).collect(),
            _ => bytes,
        })
    }

    pub fn numbers(&mut self, tensor: &Tensor) -> Result<Vec<f64>> {
        let element = tensor.element.unpacked();
        Ok(self.bytes(tensor)?.chunks(element.bits() as usize / 8).map(|number| element.decode(number)).collect())
    }

    fn external(&self, location: &str, offset: u64, length: u64) -> Result<Vec<u8>> {
        let model = self.path.as_ref().ok_or("a model in memory has no folder")?;
        let real = |path: &Path| path.canonicalize().map_err(|error| error.to_string());
        let path = real(&model.with_file_name(location))?;
        // In a hub's cache, the model and its data are links into one other folder.
        let folders = [real(&model.with_file_name("."))?, real(model)?.with_file_name("")];
        if !folders.iter().any(|folder| path.starts_with(folder)) {
            return Err("it is a link that leads out of the model's folder".into());
        }
        let (mut file, whole) = open(&path)?;
        if offset.saturating_add(length) > whole {
            return Err(format!("it has {whole} bytes, but a tensor has {length} from byte {offset} on"));
        }
        let mut bytes = vec![0; length as usize];
        let read = file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(&mut bytes));
        read.map(|()| bytes).map_err(|error| error.to_string())
    }

    /// The shapes have been checked.
    fn dequantized(
        &mut self,
        Dequantized { codes, scale, zero_point, axis, block_size }: &Dequantized,
    ) -> Result<Vec<u8>> {
        let mut table =
            |tensor: &Option<Tensor>, absent| tensor.as_ref().map_or(Ok(vec![absent]), |own| self.numbers(own));
        let (scales, zero_points) = (table(scale, 1.0)?, table(zero_point, 0.0)?);
        let (length, inner) = (codes.shape[*axis], codes.shape[axis + 1..].iter().product::<usize>());
        let float = |(position, code): (usize, f64)| {
            let (outer, along) = (position / inner / length, position / inner % length);
            let at = match block_size {
                0 => along,
                _ => (outer * length.div_ceil(*block_size) + along / block_size) * inner + position % inner,
            };
            ((code - zero_points[at % zero_points.len()]) as f32 * scales[at % scales.len()] as f32).to_le_bytes()
        };
        Ok(self.numbers(codes)?.into_iter().enumerate().flat_map(float).collect())
    }
}
