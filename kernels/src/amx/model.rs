//! AMX in portable code, as Intel's manual defines it. It panics where the hardware would fault.

use super::{Product, ROW_BYTES, ROWS, Shape, Tiles};

pub struct Model {
    shapes: [Shape; 8],
    tiles: Box<[[[u32; ROW_BYTES / 4]; ROWS]; 8]>,
}

impl Tiles for Model {
    unsafe fn configure(shapes: [Shape; 8]) -> Model {
        assert!(shapes.iter().all(|&(rows, bytes)| rows <= ROWS && bytes <= ROW_BYTES && bytes % 4 == 0));
        Model { shapes, tiles: Box::default() }
    }

    fn zero<const TILE: usize>(&mut self) {
        self.tiles[TILE] = Default::default();
    }

    unsafe fn load<const TILE: usize>(&mut self, source: *const u8, stride: usize) {
        let (rows, bytes) = self.shapes[TILE];
        for (row, words) in self.tiles[TILE][..rows].iter_mut().enumerate() {
            unsafe { source.add(row * stride).copy_to(words.as_mut_ptr().cast(), bytes) };
        }
    }

    unsafe fn store<const TILE: usize>(&mut self, target: *mut u8, stride: usize) {
        let (rows, bytes) = self.shapes[TILE];
        for (row, words) in self.tiles[TILE][..rows].iter().enumerate() {
            unsafe { target.add(row * stride).copy_from(words.as_ptr().cast(), bytes) };
        }
    }

    unsafe fn multiply<const SUMS: usize, const LHS: usize, const RHS: usize>(&mut self, product: Product) {
        let [(rows, bytes), left, (depth, width)] = [SUMS, LHS, RHS].map(|tile| self.shapes[tile]);
        assert!(SUMS != LHS && SUMS != RHS && LHS != RHS && left == (rows, 4 * depth) && width == bytes);
        let (lhs, rhs) = (self.tiles[LHS], self.tiles[RHS]);
        for (sums, lhs) in self.tiles[SUMS][..rows].iter_mut().zip(lhs) {
            for (column, sum) in sums[..bytes / 4].iter_mut().enumerate() {
                let terms = (0..depth).map(|k| (lhs[k], rhs[k][column]));
                *sum = match product {
                    Product::SignedByUnsigned => terms.fold(*sum, |sum, (a, b)| sum.wrapping_add(bytes_dot(b, a))),
                    Product::UnsignedBySigned => terms.fold(*sum, |sum, (a, b)| sum.wrapping_add(bytes_dot(a, b))),
                    // The even and the odd terms are summed apart, from zero.
                    Product::Bf16 => {
                        let chain = |shift: u32| {
                            let half = |word: u32| flushed(f32::from_bits(word >> shift << 16));
                            terms.clone().fold(0.0, |sum, (a, b)| flushed(half(a).mul_add(half(b), sum)))
                        };
                        flushed(flushed(f32::from_bits(*sum)) + flushed(chain(0) + chain(16))).to_bits()
                    }
                };
            }
        }
    }
}

fn bytes_dot(unsigned: u32, signed: u32) -> u32 {
    let pairs = unsigned.to_le_bytes().into_iter().zip(signed.to_le_bytes());
    pairs.map(|(a, b)| i32::from(a) * i32::from(b as i8)).sum::<i32>() as u32
}

fn flushed(x: f32) -> f32 {
    if x.is_subnormal() { 0.0f32.copysign(x) } else { x }
}
