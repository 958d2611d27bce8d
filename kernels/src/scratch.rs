//! A bump allocator over one thread's scratch memory. Debug builds check that nothing passes its end.

use tensor_abi::ALIGNMENT;

/// The part of a thread's scratch that is still free. A routine carves a copy, so nothing is ever given back.
#[derive(Clone, Copy)]
pub(crate) struct Scratch {
    next: *mut u8,
    free_bytes: usize,
}

impl Scratch {
    #[inline(always)]
    pub fn new(start: *mut u8, bytes: usize) -> Scratch {
        Scratch { next: start, free_bytes: bytes }
    }

    /// The bytes that `take` uses for `length` elements. Every region starts on a cache line.
    #[inline(always)]
    pub const fn bytes_for<T>(length: usize) -> usize {
        (length * size_of::<T>()).next_multiple_of(ALIGNMENT)
    }

    /// Reserves `length` elements, which hold whatever was there before.
    #[inline(always)]
    pub fn take<T>(&mut self, length: usize) -> Region<T> {
        let (start, bytes) = (self.next, Scratch::bytes_for::<T>(length));
        debug_assert!(bytes <= self.free_bytes, "the scratch is too small");
        debug_assert!(start.addr().is_multiple_of(ALIGNMENT), "the scratch is misaligned");
        *self = Scratch::new(start.wrapping_add(bytes), self.free_bytes.wrapping_sub(bytes));
        Region { start: start.cast(), length }
    }
}

/// Neighbouring elements in a thread's scratch.
#[derive(Clone, Copy)]
pub(crate) struct Region<T = f32> {
    pub start: *mut T,
    pub length: usize,
}

impl<T> Region<T> {
    /// The address of the `count` elements from `offset` on, which must lie inside the region.
    #[inline(always)]
    pub fn span(self, offset: usize, count: usize) -> *mut T {
        debug_assert!(offset + count <= self.length, "a block passes the end of its scratch region");
        self.start.wrapping_add(offset)
    }
}

/// Declares a struct whose fields are regions of floats or, as `Name<usize>`, their lengths. The one list of lengths both
/// sizes the scratch and carves it, so the two cannot disagree.
macro_rules! regions {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub struct $name<T = $crate::scratch::Region> {
            $($(#[$field_doc])* pub $field: T,)*
        }

        impl $name<usize> {
            const fn bytes(self) -> usize {
                0 $(+ $crate::scratch::Scratch::bytes_for::<f32>(self.$field))*
            }

            #[inline(always)]
            fn take(self, mut scratch: $crate::scratch::Scratch) -> $name {
                $name { $($field: scratch.take(self.$field),)* }
            }
        }
    };
}
pub(crate) use regions;

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    #[derive(Clone, Copy)]
    #[repr(align(64))]
    struct Line([u8; ALIGNMENT]);

    /// Scratch that is full of NaNs, with more of them after its end.
    pub(crate) struct Fenced {
        lines: Vec<Line>,
        bytes: usize,
    }

    impl Fenced {
        pub fn new(bytes: usize) -> Fenced {
            assert!(bytes.is_multiple_of(ALIGNMENT));
            Fenced { lines: vec![Line([0xff; ALIGNMENT]); bytes / ALIGNMENT + 16], bytes }
        }

        pub fn scratch(&mut self) -> Scratch {
            Scratch::new(self.lines.as_mut_ptr().cast(), self.bytes)
        }

        pub fn is_overrun(&self) -> bool {
            self.lines[self.bytes / ALIGNMENT..].iter().any(|line| line.0 != [0xff; ALIGNMENT])
        }
    }

    #[test]
    fn regions_start_on_cache_lines_and_can_fill_the_scratch() {
        let mut memory = Fenced::new(256);
        let mut scratch = memory.scratch();
        let first = scratch.take::<u8>(1).start.addr();
        assert_eq!(scratch.take::<f32>(17).start.addr() - first, 64);
        assert_eq!(scratch.take::<u16>(32).span(30, 2).addr() - first, 252);
    }

    #[test]
    #[cfg(debug_assertions)]
    #[should_panic = "the scratch is misaligned"]
    fn a_misaligned_scratch_is_refused() {
        Scratch::new(std::ptr::dangling_mut::<f32>().cast(), 64).take::<f32>(1);
    }

    #[test]
    #[cfg(debug_assertions)]
    #[should_panic = "passes the end of its scratch region"]
    fn a_span_beyond_its_region_is_refused() {
        Fenced::new(64).scratch().take::<f32>(8).span(4, 5);
    }
}
