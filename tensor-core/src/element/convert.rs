//! Converts numbers from one format to another. They are in this machine's byte order, and need not be aligned.
//!
//! Each float has passes to or from `F32`, each integer to or from `I64`, and `F64` lies between those two. A conversion
//! is a chain of such passes. It rounds to a float, and refuses a number that an integer cannot hold.

use NumberFormat::{BF16, BOOL, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
use NumberFormat::{F8_E4M3, F8_E4M3FNUZ, F8_E5M2, F8_E5M2FNUZ, F8_E8M0};
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt;
use half::{bf16, f16};

/// The formats of safetensors include those of our elements, and those of the other files that we read.
pub(crate) use safetensors::Dtype as NumberFormat;

/// So many numbers at a time wait on the stack between two passes.
const CHUNK: usize = 512;
const MAX_WIDTH: usize = 8;
const NAN: u32 = f32::NAN.to_bits();

/// Fills the second slice from as many numbers in the first, or gives the position of one that does not fit.
type Pass = fn(&[u8], &mut [u8]) -> Result<(), usize>;

/// A number that the target cannot hold. It prints as that number.
#[derive(Debug)]
pub(crate) struct Unfit(String);

pub(crate) struct Conversion {
    from: NumberFormat,
    to: NumberFormat,
    /// `fill` reads the numbers into this, unless they need no pass.
    scratch: Vec<u8>,
}

impl Conversion {
    /// # Panics
    /// Unless it `exists`, as it does to every element type from every format of real numbers in whole bytes.
    pub fn new(from: NumberFormat, to: NumberFormat) -> Conversion {
        assert!(Conversion::exists(from, to), "{from} has no conversion to {to}");
        Conversion { from, to, scratch: Vec::new() }
    }

    pub fn exists(from: NumberFormat, to: NumberFormat) -> bool {
        let next = next_format(from, to);
        from == to || pass(from, next).is_some() && Conversion::exists(next, to)
    }

    /// Fills `target` from as many numbers in `source`. It allocates nothing unless it fails.
    pub fn run(&self, source: &[u8], target: &mut [u8]) -> Result<(), Unfit> {
        assert_eq!(source.len() / byte_width(self.from), target.len() / byte_width(self.to));
        convert(self.from, source, self.to, target).map_err(|position| Unfit::at(self.from, source, position))
    }

    /// As `run`, but it also refuses an integer that a float would round.
    pub fn run_exactly(&self, source: &[u8], target: &mut [u8]) -> Result<(), Unfit> {
        self.run(source, target)?;
        if is_float(self.from) || !is_float(self.to) {
            return Ok(());
        }
        let mut pairs = to_doubles(self.from, source).into_iter().zip(to_doubles(self.to, target));
        pairs.position(|(given, kept)| given != kept).map_or(Ok(()), |at| Err(Unfit::at(self.from, source, at)))
    }

    /// Fails if `run` would.
    pub fn check(&self, source: &[u8]) -> Result<(), Unfit> {
        if is_float(self.to) || self.is_copy() {
            return Ok(());
        }
        let (width, mut discarded) = (byte_width(self.from), [0; CHUNK * MAX_WIDTH]);
        source
            .chunks(CHUNK * width)
            .try_for_each(|chunk| self.run(chunk, &mut discarded[..chunk.len() / width * byte_width(self.to)]))
    }

    /// Fills `target` from the numbers that `read` gives. If they need no pass, `read` writes straight to `target`.
    pub fn fill<E>(
        &mut self,
        target: &mut [u8],
        read: impl FnOnce(&mut [u8]) -> Result<(), E>,
        refusal: impl FnOnce(Unfit) -> E,
    ) -> Result<(), E> {
        if self.is_copy() {
            return read(target);
        }
        self.scratch.resize(target.len() / byte_width(self.to) * byte_width(self.from), 0);
        read(&mut self.scratch)?;
        self.run(&self.scratch, target).map_err(refusal)
    }

    fn is_copy(&self) -> bool {
        self.from == self.to && pass(self.from, self.to).is_none()
    }
}

impl Unfit {
    #[cold]
    fn at(format: NumberFormat, numbers: &[u8], position: usize) -> Unfit {
        let number = &numbers[position * byte_width(format)..][..byte_width(format)];
        Unfit(match format {
            F64 => bytemuck::pod_read_unaligned::<f64>(number).to_string(),
            I64 => bytemuck::pod_read_unaligned::<i64>(number).to_string(),
            U64 => bytemuck::pod_read_unaligned::<u64>(number).to_string(),
            _ if is_float(format) => (to_doubles(format, number)[0] as f32).to_string(),
            _ => to_doubles(format, number)[0].to_string(),
        })
    }
}

impl fmt::Display for Unfit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ByteOrder {
    Little,
    Big,
}

impl ByteOrder {
    pub const NATIVE: ByteOrder = if cfg!(target_endian = "big") { ByteOrder::Big } else { ByteOrder::Little };

    /// Turns numbers from this order into the machine's, or back.
    pub fn swap_with_native(self, format: NumberFormat, numbers: &mut [u8]) {
        if self == ByteOrder::NATIVE {
            return;
        }
        match byte_width(format) {
            2 => numbers.as_chunks_mut::<2>().0.iter_mut().for_each(|number| number.reverse()),
            4 => numbers.as_chunks_mut::<4>().0.iter_mut().for_each(|number| number.reverse()),
            8 => numbers.as_chunks_mut::<8>().0.iter_mut().for_each(|number| number.reverse()),
            _ => {}
        }
    }
}

pub(crate) fn byte_width(format: NumberFormat) -> usize {
    format.bitsize() / 8
}

pub(crate) fn is_float(format: NumberFormat) -> bool {
    matches!(format, F64 | F32 | F16 | BF16 | F8_E5M2 | F8_E4M3 | F8_E4M3FNUZ | F8_E5M2FNUZ | F8_E8M0)
}

/// An `f64` holds every element exactly.
pub(crate) fn to_doubles(format: NumberFormat, numbers: &[u8]) -> Vec<f64> {
    let mut doubles = vec![0.0; numbers.len() / byte_width(format)];
    convert(format, numbers, F64, bytemuck::cast_slice_mut(&mut doubles)).expect("a float takes every number");
    doubles
}

fn convert(from: NumberFormat, source: &[u8], to: NumberFormat, target: &mut [u8]) -> Result<(), usize> {
    if let Some(only) = pass(from, to) {
        return only(source, target);
    } else if from == to {
        target.copy_from_slice(source);
        return Ok(());
    }
    let (next, mut waiting) = (next_format(from, to), [0; CHUNK * MAX_WIDTH]);
    let first = pass(from, next).expect("the conversion exists");
    let chunks = source.chunks(CHUNK * byte_width(from)).zip(target.chunks_mut(CHUNK * byte_width(to)));
    chunks.enumerate().try_for_each(|(chunk, (source, target))| {
        let waiting = &mut waiting[..source.len() / byte_width(from) * byte_width(next)];
        let converted = first(source, waiting).and_then(|()| convert(next, waiting, to, target));
        converted.map_err(|position| chunk * CHUNK + position)
    })
}

/// The format after `from` in the chain of passes that leads to `to`.
fn next_format(from: NumberFormat, to: NumberFormat) -> NumberFormat {
    match from {
        _ if pass(from, to).is_some() => to,
        F32 if !is_float(to) => F64,
        F64 if !is_float(to) => I64,
        I64 | U64 if is_float(to) => F64,
        F32 | I64 => to,
        _ if is_float(from) => F32,
        _ => I64,
    }
}

fn pass(from: NumberFormat, to: NumberFormat) -> Option<Pass> {
    macro_rules! each {
        ($number:ident: $type:ty => $converted:expr) => {
            |source, target| {
                let pairs = source.as_chunks().0.iter().zip(target.as_chunks_mut().0);
                pairs.for_each(|(given, place)| {
                    let $number = <$type>::from_ne_bytes(*given);
                    *place = $converted.to_ne_bytes();
                });
                Ok(())
            }
        };
    }
    macro_rules! checked {
        ($number:ident: $type:ty => $if_it_fits:expr) => {
            |source, target| {
                let pairs = source.as_chunks().0.iter().zip(target.as_chunks_mut().0);
                pairs.enumerate().try_for_each(|(position, (given, place))| {
                    let $number = <$type>::from_ne_bytes(*given);
                    $if_it_fits.map(|converted| *place = converted.to_ne_bytes()).ok_or(position)
                })
            }
        };
    }
    Some(match (from, to) {
        (F64, F32) => each!(number: f64 => number as f32),
        (F16, F32) => each!(number: f16 => number.to_f32()),
        // `half` would change the bits of some NaNs.
        (BF16, F32) => each!(bits: u16 => u32::from(bits) << 16),
        (F8_E5M2, F32) => each!(bits: u8 => f16::from_bits(u16::from(bits) << 8).to_f32()),
        (F8_E4M3, F32) => each!(bits: u8 => if bits & 0x7f == 0x7f { NAN } else { finite_f8(bits, 3, 7) }),
        (F8_E4M3FNUZ, F32) => each!(bits: u8 => if bits == 0x80 { NAN } else { finite_f8(bits, 3, 8) }),
        (F8_E5M2FNUZ, F32) => each!(bits: u8 => if bits == 0x80 { NAN } else { finite_f8(bits, 2, 16) }),
        // This format is a power of two, with the bias of an `f32`. Its least number is subnormal there.
        (F8_E8M0, F32) => each!(bits: u8 => if bits == 0xff { NAN } else { (u32::from(bits) << 23).max(1 << 22) }),
        (F32, BF16) => each!(number: f32 => bf16::from_f32(number)),
        (F32, F64) => each!(number: f32 => f64::from(number)),

        (F64, I64) => checked!(number: f64 => Some(number as i64).filter(|&whole| whole as f64 == number)),
        (I64, F64) => each!(number: i64 => number as f64),
        (U64, F64) => each!(number: u64 => number as f64),

        (BOOL | U8, I64) => each!(number: u8 => i64::from(number)),
        (U16, I64) => each!(number: u16 => i64::from(number)),
        (U32, I64) => each!(number: u32 => i64::from(number)),
        (U64, I64) => checked!(number: u64 => i64::try_from(number).ok()),
        (I8, I64) => each!(number: i8 => i64::from(number)),
        (I16, I64) => each!(number: i16 => i64::from(number)),
        (I32, I64) => each!(number: i32 => i64::from(number)),
        (I64, BOOL) => checked!(number: i64 => u8::try_from(number).ok().filter(|&truth| truth <= 1)),
        (I64, U8) => checked!(number: i64 => u8::try_from(number).ok()),
        (I64, U32) => checked!(number: i64 => u32::try_from(number).ok()),
        (I64, I32) => checked!(number: i64 => i32::try_from(number).ok()),

        // A file's `BOOL` may hold any byte, and a `bool` may not.
        (BOOL | U8, BOOL) => checked!(number: u8 => (number <= 1).then_some(number)),
        // Pixels are often read as floats, which would otherwise take three passes.
        (U8, F32) => each!(number: u8 => f32::from(number)),
        _ => return None,
    })
}

/// The bits of the `f32` that equals an 8-bit float with so many bits of fraction, and that bias in its exponent.
fn finite_f8(bits: u8, fraction_bits: u32, bias: u32) -> u32 {
    let (sign, magnitude) = (u32::from(bits & 0x80) << 24, u32::from(bits & 0x7f));
    let (exponent, fraction) = (magnitude >> fraction_bits, magnitude % (1 << fraction_bits));
    let significand = if exponent == 0 { fraction } else { fraction + (1 << fraction_bits) };
    let unit = f32::from_bits((127 + exponent.max(1) - bias - fraction_bits) << 23);
    sign | (significand as f32 * unit).to_bits()
}

#[cfg(test)]
mod tests {
    use super::*;
    use bytemuck::{Pod, cast_slice, cast_slice_mut};

    fn converted<A: Pod, B: Pod>(from: NumberFormat, given: &[A], to: NumberFormat) -> Result<Vec<B>, String> {
        let mut target = vec![B::zeroed(); given.len()];
        let outcome = Conversion::new(from, to).run(cast_slice(given), cast_slice_mut(&mut target));
        outcome.map(|()| target).map_err(|unfit| unfit.to_string())
    }

    #[test]
    fn integers_keep_their_sign_or_are_refused() {
        let ends = [i32::MIN, -1, 0, i32::MAX];
        assert_eq!(converted(I32, &ends, I64), Ok(ends.map(i64::from).to_vec()));
        assert_eq!(converted(I64, &ends.map(i64::from), I32), Ok(ends.to_vec()));
        assert_eq!(converted(F64, &ends.map(f64::from), I32), Ok(ends.to_vec()));
        assert_eq!(converted(I8, &[-128i8, 127], I32), Ok(vec![-128, 127]));
        assert_eq!(converted(I16, &[-3i16], BF16), Ok(vec![0xc040u16]));
        assert_eq!(converted(U64, &[u64::MAX], F32), Ok(vec![2f32.powi(64)]));

        let refusals = [
            (converted::<_, i32>(I64, &[-2_147_483_649i64], I32), "-2147483649"),
            (converted(I64, &[i64::MAX], I32), "9223372036854775807"),
            (converted(U64, &[u64::MAX], I32), "18446744073709551615"),
            (converted(U32, &[1u32 << 31], I32), "2147483648"),
            (converted(I32, &[-1], U32), "-1"),
            (converted(F32, &[-0.1f32], I32), "-0.1"),
            (converted(F32, &[f32::NAN], I32), "NaN"),
            (converted(F64, &[f64::NEG_INFINITY], I32), "-inf"),
        ];
        refusals.into_iter().for_each(|(outcome, number)| assert_eq!(outcome, Err(number.into())));
    }

    #[test]
    fn a_refusal_names_the_number_in_any_chunk() {
        let mut numbers: Vec<f32> = (0..3 * CHUNK).map(|position| (position % 200) as f32).collect();
        assert_eq!(converted(F32, &numbers, U8), Ok(numbers.iter().map(|&number| number as u8).collect()));
        numbers[2 * CHUNK + 7] = 256.0;
        assert_eq!(converted::<_, u8>(F32, &numbers, U8), Err("256".into()));
        assert_eq!(Conversion::new(F32, U8).check(cast_slice(&numbers)).unwrap_err().to_string(), "256");
    }

    #[test]
    fn equal_formats_are_copied_except_that_bools_are_checked() {
        let signalling_nan = [0x7f81u16];
        assert_eq!(converted(BF16, &signalling_nan, BF16), Ok(signalling_nan.to_vec()));
        assert_eq!(converted::<u8, u8>(BOOL, &[0, 1, 2], BOOL), Err("2".into()));
        assert!(!Conversion::exists(NumberFormat::C64, F32) && !Conversion::exists(NumberFormat::F4, U8));
    }
}
