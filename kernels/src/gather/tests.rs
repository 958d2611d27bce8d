//! Gathers against one element at a time, on every instruction set, alone and in a pool.

use crate::{Gather, Isa, Pool};

/// Packs or spreads the target by `gaps`, and checks that the gaps keep their bytes.
fn check(pool: &Pool, element_bytes: usize, sizes: [usize; 3], strides: [usize; 3], gaps: [usize; 2]) {
    let pitch = sizes[2] * (1 + gaps[1]) + gaps[0];
    let target_strides = [sizes[1] * pitch, pitch, 1 + gaps[1]];
    let offset = |at: [usize; 3], strides: [usize; 3]| (0..3).map(|axis| at[axis] * strides[axis]).sum::<usize>();
    let span = |strides| element_bytes * (1 + offset(sizes.map(|size| size - 1), strides));
    let words = |bytes: usize| 0..bytes.div_ceil(4) as u32;
    let source: Vec<u32> = words(span(strides)).map(|word| word.wrapping_mul(0x9e37_79b9)).collect();
    let bytes = |words: &[u32]| words.iter().flat_map(|word| word.to_ne_bytes()).collect::<Vec<_>>();
    let blank = vec![u32::MAX; words(span(target_strides)).len()];

    let (source_bytes, mut expected) = (bytes(&source), bytes(&blank));
    for number in 0..sizes.iter().product() {
        let at = [number / sizes[2] / sizes[1], number / sizes[2] % sizes[1], number % sizes[2]];
        let [from, to] = [strides, target_strides].map(|strides| element_bytes * offset(at, strides));
        expected[to..][..element_bytes].copy_from_slice(&source_bytes[from..][..element_bytes]);
    }
    let padded = |[a, b, c]: [usize; 3]| [1, 1, 1, 1, 1, a, b, c];
    let gather = Gather {
        element_bytes,
        sizes: padded(sizes),
        strides: padded(strides),
        target_strides: padded(target_strides),
    };
    for (isa, pool) in Isa::available().flat_map(|isa| [(isa, None), (isa, Some(pool))]) {
        let mut target = blank.clone();
        // SAFETY: each side spans its strides.
        unsafe { gather.merged().run(source.as_ptr().cast(), target.as_mut_ptr().cast(), isa, pool) };
        assert!(bytes(&target) == expected, "{gather:?} with {isa:?}");
    }
}

#[test]
fn every_method_at_and_around_its_edges() {
    let (pool, edges) = (Pool::always_dividing(3), [1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33, 70]);
    let small = edges.into_iter().flat_map(|rows| edges.map(|columns| [2, rows, columns]));
    for sizes @ [matrices, rows, columns] in small.chain([[2, 301, 263], [1, 3, 50_001], [1, 50_001, 3]]) {
        for (element_bytes, gaps) in
            [(4, [0, 0]), (4, [3, 0]), (4, [0, 1]), (2, [0, 0]), (2, [0, 1]), (1, [0, 0]), (1, [3, 0])]
        {
            for strides in [
                [rows * (columns + 2), columns + 2, 1],
                [rows * columns, 1, rows],
                [1, matrices, matrices * rows],
                [0, 2 * columns, 2],
            ] {
                check(&pool, element_bytes, sizes, strides, gaps);
            }
        }
    }
}

#[test]
fn rows_that_are_written_past_the_caches() {
    let pool = Pool::always_dividing(2);
    for (rows, columns, gap) in [(513, 8193, 2), (65_537, 64, 0)] {
        check(&pool, 4, [1, rows, columns], [0, columns + 1, 1], [gap, 0]);
    }
}

#[test]
#[cfg(debug_assertions)]
#[should_panic = "no element has 8 bytes"]
fn elements_of_another_size_are_refused() {
    let (source, mut target) = ([0u64; 2], [0u64; 2]);
    // SAFETY: both sides have the two elements.
    unsafe { Gather::adjacent(8, 2).run(source.as_ptr().cast(), target.as_mut_ptr().cast(), Isa::best(), None) };
}
