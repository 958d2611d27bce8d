//! The weights of an ONNX file.

use super::file_error;
use super::tensors::{TensorInfo, Tensors};
use crate::element::{ByteOrder, NumberFormat, byte_width};
use crate::error::Result;
use crate::slot::Piece;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, PoisonError};
use tensor_onnx::{Element, Model};

/// The entry of the metadata that has the fingerprint of the file's graph.
pub(super) const GRAPH_ENTRY: &str = "onnx_graph";

pub(super) struct OnnxFile<'a> {
    origin: String,
    /// Each weight's position in the model, its format and its shape.
    weights: BTreeMap<String, (usize, NumberFormat, Vec<usize>)>,
    reader: Mutex<Reader<'a>>,
}

struct Reader<'a> {
    model: Model<'a>,
    /// The weight that was read last, and its numbers. Some encodings allow no reading of a piece.
    latest: Option<(usize, Vec<u8>)>,
}

impl<'a> OnnxFile<'a> {
    /// Also gives its metadata.
    pub fn new(origin: String, opened: tensor_onnx::Result<Model<'a>>) -> Result<(Self, HashMap<String, String>)> {
        let model = opened.map_err(|why| file_error("read", &origin, why))?;
        let mut weights = BTreeMap::new();
        for (position, weight) in model.weights().iter().enumerate() {
            let format = match weight.element() {
                Element::Float => NumberFormat::F32,
                Element::Float16 => NumberFormat::F16,
                Element::Bfloat16 => NumberFormat::BF16,
                Element::Double => NumberFormat::F64,
                Element::Int4 | Element::Int8 => NumberFormat::I8,
                Element::Int16 => NumberFormat::I16,
                Element::Int32 => NumberFormat::I32,
                Element::Int64 => NumberFormat::I64,
                Element::Uint4 | Element::Uint8 => NumberFormat::U8,
                Element::Uint16 => NumberFormat::U16,
                Element::Bool => NumberFormat::BOOL,
                Element::Other(_) => continue,
            };
            weights.insert(weight.name.clone(), (position, format, weight.shape().to_vec()));
        }
        let metadata = HashMap::from([(GRAPH_ENTRY.into(), model.fingerprint().into())]);
        Ok((OnnxFile { origin, weights, reader: Mutex::new(Reader { model, latest: None }) }, metadata))
    }
}

impl Tensors for OnnxFile<'_> {
    fn origin(&self) -> &str {
        &self.origin
    }

    fn keys(&self) -> Vec<&str> {
        self.weights.keys().map(String::as_str).collect()
    }

    fn info(&self, key: &str) -> Option<TensorInfo<'_>> {
        self.weights.get(key).map(|(_, format, shape)| TensorInfo {
            format: *format,
            shape,
            grid: None,
            origin: &self.origin,
        })
    }

    fn read(&self, key: &str, piece: &Piece, numbers: &mut [u8]) -> Result<()> {
        let (position, format, _) = self.weights[key];
        let Reader { model, latest } = &mut *self.reader.lock().unwrap_or_else(PoisonError::into_inner);
        let whole = match latest.take().filter(|(read, _)| *read == position) {
            Some((_, whole)) => whole,
            None => {
                model.read(position).map_err(|why| file_error("read", &self.origin, format!("for `{key}`, {why}")))?
            }
        };
        for run in piece.runs(byte_width(format)) {
            numbers[run.bytes.clone()].copy_from_slice(&whole[run.first * byte_width(format)..][..run.bytes.len()]);
        }
        *latest = Some((position, whole));
        ByteOrder::Little.swap_with_native(format, numbers);
        Ok(())
    }
}
