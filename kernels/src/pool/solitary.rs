//! The pool of a target that has no threads, such as WebAssembly or a microcontroller. The caller does everything.
//!
//! Each item has the meaning of its namesake on other targets.

use crate::Share;
use core::marker::PhantomData;

#[derive(Clone)]
pub struct Pool;

impl Pool {
    pub fn new(_threads: usize) -> Pool {
        Pool
    }

    pub fn always_dividing(_threads: usize) -> Pool {
        Pool
    }

    pub fn threads(&self) -> usize {
        1
    }

    pub fn run(&self, job: &(dyn Fn(&Member) + Sync)) {
        job(&Member::alone());
    }

    pub fn divide(&self, work: &(dyn Fn(Share) + Sync)) {
        work(Share { index: 0, count: 1 });
    }

    pub fn join<A, B>(&self, first: impl FnOnce() -> A, second: impl FnOnce() -> B) -> (A, B) {
        (first(), second())
    }
}

pub struct Member<'a> {
    pub index: usize,
    pub count: usize,
    team: PhantomData<&'a ()>,
}

impl Member<'_> {
    #[inline]
    pub fn alone() -> Self {
        Member { index: 0, count: 1, team: PhantomData }
    }

    #[must_use]
    #[inline]
    pub fn phase(&self, mut work: impl FnMut(Share)) -> bool {
        work(Share { index: 0, count: 1 });
        true
    }
}
