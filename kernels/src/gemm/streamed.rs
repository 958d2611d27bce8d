//! The routine for a matmul of a few rows, which streams through its right operand once.

use super::matmul::Matmul;
use super::operands::{Lhs, Matrix, Rhs};
use super::task::Task;
use super::thin::{MAX_COLUMNS, Thin};
use super::{blocked, microkernel};
use crate::dispatch::{Dispatch, Routine};
use crate::lanes::{Bf16, Stored};
use crate::ranges::{even_piece, pieces};
use crate::simd::Vector;
use core::marker::PhantomData;
use tensor_abi::PANEL;

/// The routine for `matmul`, if its sizes and layouts suit one.
#[inline(always)]
pub fn routine_for(matmul: &Matmul) -> Option<&'static Dispatch<Task>> {
    static FLOATS: Dispatch<Task> = Dispatch::of::<Streamed<f32>>();
    static HALVES: Dispatch<Task> = Dispatch::of::<Streamed<Bf16>>();
    let &Matmul { m, k, n, rhs_padded, .. } = matmul;
    let (Lhs::Matrix(lhs), false) = (&matmul.lhs, crate::IS_EMBEDDED) else { return None };
    match &matmul.rhs {
        Rhs::F32(rhs) => Thin::new(lhs, rhs, rhs_padded, 0, 0)?.suits(m, k, n).then_some(&FLOATS),
        Rhs::Bf16(rhs) => Thin::new(lhs, rhs, rhs_padded, 0, 0)?.suits(m, k, n).then_some(&HALVES),
    }
}

/// An element type of a right operand.
trait Element: Stored {
    fn matrix(rhs: &Rhs) -> Option<&Matrix<Self>>;
}

impl Element for f32 {
    fn matrix(rhs: &Rhs) -> Option<&Matrix> {
        if let Rhs::F32(matrix) = rhs { Some(matrix) } else { None }
    }
}

impl Element for Bf16 {
    fn matrix(rhs: &Rhs) -> Option<&Matrix<Bf16>> {
        if let Rhs::Bf16(matrix) = rhs { Some(matrix) } else { None }
    }
}

/// Takes a valid task for which `routine_for` chose it.
struct Streamed<T>(PhantomData<T>);

impl<T: Element> Routine<Task> for Streamed<T> {
    #[inline(always)]
    unsafe fn run<V: Vector>(task: &Task) {
        let (Task { matmul, call, blocks, .. }, mut scratch) = (task, task.call.scratch);
        let mut grid = blocked::grid(matmul, blocks, microkernel::strip_panels::<V>(matmul.m) * PANEL);
        grid.columns.least = MAX_COLUMNS;
        let (room, kc) =
            (blocks.take_buffers(matmul.bounds(), &mut scratch).sums, even_piece(matmul.k, blocks.kc, PANEL));
        for part in grid.parts(call) {
            for batch in part.batches.map(|batch| unsafe { task.batch(batch) }) {
                let (Lhs::Matrix(lhs), Some(rhs)) = (&batch.lhs, T::matrix(&batch.rhs)) else { unreachable!() };
                let thin = Thin::new(lhs, rhs, matmul.rhs_padded, call.iteration, kc).expect("all batches lie alike");
                for columns in pieces(part.columns.clone(), even_piece(part.columns.len(), MAX_COLUMNS, PANEL)) {
                    let pitch = columns.len().next_multiple_of(PANEL);
                    let sums = room.span(0, part.rows.len() * pitch);
                    unsafe {
                        thin.multiply::<V>(part.rows.clone(), batch.k.clone(), columns.clone(), sums, pitch);
                        batch.finish(part.rows.clone(), columns, sums, pitch);
                    }
                }
            }
        }
    }
}
