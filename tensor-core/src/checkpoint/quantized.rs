//! Format 2, in which a quantised weight is two tensors and an entry of the metadata. docs/checkpoints.md defines it.

use super::file_error;
use super::shard::Shard;
use super::tensors::{TensorInfo, Tensors};
use crate::element::NumberFormat;
use crate::error::Result;
use crate::slot::{Grid, Piece, Rounded};
use serde_json::{Value, json};
use std::collections::{BTreeMap, HashMap, HashSet};
use tensor_abi::{LARGEST_WEIGHT, Lines, MAX_RANK, Quantization, SCALES_SUFFIX};

/// In the metadata, this and a weight's key describe that weight.
const ENTRY_PREFIX: &str = "quantized:";
const LINES: [(&str, Lines); 3] = [("last", Lines::Last), ("first", Lines::First), ("filters", Lines::Filters)];

/// One of the two tensors.
pub(super) struct Stored {
    pub key: String,
    pub format: NumberFormat,
    pub shape: [usize; 2],
}

/// A weight's codes and its scales.
pub(super) fn tensors_of(key: &str, grid: Grid) -> [Stored; 2] {
    let ([rows, columns], is_packed) = (grid.shape(), grid.quantization.bits == 4);
    let (format, columns) =
        if is_packed { (NumberFormat::U8, columns.div_ceil(2)) } else { (NumberFormat::I8, columns) };
    [
        Stored { key: key.into(), format, shape: [rows, columns] },
        Stored { key: format!("{key}{SCALES_SUFFIX}"), format: NumberFormat::BF16, shape: grid.scales_shape() },
    ]
}

pub(super) fn entry_of(key: &str, grid: Grid, shape: &[usize]) -> (String, String) {
    (format!("{ENTRY_PREFIX}{key}"), description(grid, shape).to_string())
}

fn description(Grid { quantization, geometry }: Grid, shape: &[usize]) -> Value {
    let lines = LINES.iter().find(|(_, lines)| *lines == quantization.lines).map(|(name, _)| name);
    json!({"bits": quantization.bits, "group": geometry.group, "lines": lines, "shape": shape})
}

/// The bytes that hold the codes of `piece`.
pub(super) fn bytes_of(grid: Grid, Piece { rows, columns, stride }: &Piece) -> Piece {
    let each = 8 / grid.quantization.bits;
    Piece {
        rows: rows.clone(),
        columns: columns.start / each..columns.end.div_ceil(each),
        stride: stride.div_ceil(each),
    }
}

/// The contents of `bytes_of`, for a piece that starts at an even column.
pub(super) fn packed(grid: Grid, piece: &Piece, codes: &[i8]) -> Vec<u8> {
    if grid.quantization.bits == 8 {
        return bytemuck::cast_slice(codes).to_vec();
    }
    let pairs = codes.chunks(piece.columns.len()).flat_map(|row| row.chunks(2));
    pairs.map(|pair| (pair[0] + 8) as u8 | pair.get(1).map_or(0, |&code| ((code + 8) as u8) << 4)).collect()
}

/// A file whose quantised weights appear as tensors of `f32`.
pub(super) struct WithScales<'a> {
    file: Shard<'a>,
    weights: BTreeMap<String, (Grid, Vec<usize>)>,
}

impl<'a> WithScales<'a> {
    /// Checks each description against the file's tensors.
    pub fn new(file: Shard<'a>, metadata: &HashMap<String, String>) -> Result<Self> {
        let entries = metadata.iter().filter_map(|(name, text)| Some((name.strip_prefix(ENTRY_PREFIX)?, text)));
        let mut weights = BTreeMap::new();
        for (key, text) in BTreeMap::from_iter(entries) {
            let refusal =
                |why: String| file_error("read", file.origin(), format!("its quantized weight `{key}` {why}"));
            let (grid, shape) = parsed(text).ok_or_else(|| {
                refusal(format!("is described as {text:.200}, and this release reads 4 or 8 bits in groups of 32, or whole filters of 8"))
            })?;
            for Stored { key, format, shape } in tensors_of(key, grid) {
                if file.info(&key).is_none_or(|found| found.format != format || found.shape != shape) {
                    return Err(refusal(format!("needs a tensor `{key}` of {format} {shape:?}")));
                }
            }
            weights.insert(key.into(), (grid, shape));
        }
        Ok(WithScales { file, weights })
    }
}

/// Takes only what `description` could have written.
fn parsed(text: &str) -> Option<(Grid, Vec<usize>)> {
    let given: Value = serde_json::from_str(text).ok()?;
    let number = |value: &Value| usize::try_from(value.as_u64()?).ok().filter(|&number| number > 0);
    let shape: Vec<usize> = given["shape"].as_array()?.iter().map(number).collect::<Option<_>>()?;
    // The margin leaves room for padding.
    shape
        .iter()
        .try_fold(64usize, |product, &size| product.checked_mul(size))
        .filter(|_| (2..=MAX_RANK).contains(&shape.len()))?;
    let (bits, (_, lines)) = (
        number(&given["bits"]).filter(|bits| [4, 8].contains(bits))?,
        LINES.iter().find(|(name, _)| given["lines"] == *name)?,
    );
    let grid = Grid::new(Quantization::suiting(bits, *lines, &shape)?, &shape);
    (description(grid, &shape) == given).then_some((grid, shape))
}

impl Tensors for WithScales<'_> {
    fn origin(&self) -> &str {
        self.file.origin()
    }

    fn keys(&self) -> Vec<&str> {
        let scales = self.weights.iter().map(|(key, (grid, _))| tensors_of(key, *grid)).map(|[_, scales]| scales.key);
        let scales: HashSet<String> = scales.collect();
        self.file.keys().into_iter().filter(|key| !scales.contains(*key)).collect()
    }

    fn info(&self, key: &str) -> Option<TensorInfo<'_>> {
        let Some((grid, shape)) = self.weights.get(key) else { return self.file.info(key) };
        Some(TensorInfo { format: NumberFormat::F32, shape, grid: Some(*grid), origin: self.origin() })
    }

    fn read(&self, key: &str, piece: &Piece, numbers: &mut [u8]) -> Result<()> {
        let Some(&(grid, _)) = self.weights.get(key) else { return self.file.read(key, piece, numbers) };
        let (mut rounded, stride) = (Rounded::default(), grid.shape()[1]);
        // The piece may see the tensor as another matrix, so it is read as parts of this one's rows.
        for run in piece.runs(size_of::<f32>()) {
            let (mut first, mut rest) = (run.first, &mut numbers[run.bytes]);
            while !rest.is_empty() {
                let (row, column, count) = (first / stride, first % stride, rest.len() / size_of::<f32>());
                let rows = if column == 0 { (count / stride).max(1) } else { 1 };
                let part = Piece { rows: row..row + rows, columns: column..stride.min(column + count), stride };
                self.read_rounded(key, &part, &mut rounded)?;
                let floats = rest.split_off_mut(..part.len() * size_of::<f32>()).expect("the part is within the run");
                grid.widen(&part, &rounded, floats);
                first += part.len();
            }
        }
        Ok(())
    }

    fn read_rounded(&self, key: &str, piece: &Piece, rounded: &mut Rounded) -> Result<()> {
        let grid = self.weights[key].0;
        let (stored, scales, [_, scales_tensor]) =
            (bytes_of(grid, piece), grid.scales_of(piece), tensors_of(key, grid));
        let mut bytes = vec![0; stored.len()];
        rounded.scales.resize(scales.len(), 0);
        self.file.read(key, &stored, &mut bytes)?;
        self.file.read(&scales_tensor.key, &scales, bytemuck::cast_slice_mut(&mut rounded.scales))?;
        rounded.codes.clear();
        if grid.quantization.bits == 8 {
            rounded.codes.extend_from_slice(bytemuck::cast_slice(&bytes));
        } else {
            for row in bytes.chunks(stored.columns.len()) {
                let code = |column: usize| (row[column / 2 - stored.columns.start] >> (column % 2 * 4) & 15) as i8 - 8;
                rounded.codes.extend(piece.columns.clone().map(code));
            }
        }
        let mut scales = rounded.scales.iter().map(|&bits| half::bf16::from_bits(bits).to_f32());
        if let Some(scale) = scales.find(|scale| !(-LARGEST_WEIGHT..=LARGEST_WEIGHT).contains(scale)) {
            return Err(file_error(
                "load",
                self.origin(),
                format!("`{key}` has the scale {scale:e}, and the most is {LARGEST_WEIGHT:e}"),
            ));
        }
        if grid.quantization.lines == Lines::Filters && rounded.codes.contains(&i8::MIN) {
            return Err(file_error(
                "load",
                self.origin(),
                format!("`{key}` has the code -128, and a filter's least is -127"),
            ));
        }
        Ok(())
    }
}
