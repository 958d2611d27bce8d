//! Lends workspaces to the threads of a server.

mod shelf;

use crate::error::{Result, fail};
use shelf::Shelf;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync; // The model checker gives `shelf` its own.
use std::time::Duration;

/// Later requests may overtake one that waits for about so long.
const OVERTAKEN_FOR: Duration = Duration::from_millis(10);

/// A fixed number of workspaces, which any number of threads borrow for a request each.
///
/// `W` is all that one request writes: a [`Workspace`](crate::Workspace), or a tuple or struct with one for each
/// compiled part. A request gets all of it at once, so no two can wait for each other.
///
/// ```
/// use tensor_core::prelude::*;
///
/// #[model]
/// mod net {
///     pub fn total(x: Tensor![N <= 100]) -> f32 {
///         x.sum()
///     }
/// }
///
/// # fn main() -> tensor_core::Result<()> {
/// let cpu = Cpu::new();
/// let executor = Executor::new(2, || Workspace::new(&cpu))?;
/// std::thread::scope(|scope| {
///     for _ in 0..8 {
///         scope.spawn(|| assert_eq!(net::total(&mut executor.lease(), &[1.0, 2.0]).unwrap(), 3.0));
///     }
/// });
/// # Ok(())
/// # }
/// ```
pub struct Executor<W> {
    shelf: Shelf<W>,
    capacity: usize,
}

impl<W> Executor<W> {
    /// Calls `make` `capacity` times. Lending allocates nothing.
    ///
    /// # Errors
    /// If `capacity` is 0, there is no memory for so many, or `make` fails.
    pub fn new(capacity: usize, mut make: impl FnMut() -> Result<W>) -> Result<Executor<W>> {
        if capacity == 0 {
            fail!(OutOfRange, "`capacity` is 0, but an executor needs at least one workspace to lend");
        }
        let mut workspaces = Vec::new();
        if workspaces.try_reserve_exact(capacity).is_err() {
            fail!(OutOfMemory, "`capacity` is {capacity}, but there is no memory for so many workspaces");
        }
        for _ in 0..capacity {
            workspaces.push(make()?);
        }
        Ok(Executor { shelf: Shelf::new(workspaces, OVERTAKEN_FOR), capacity })
    }

    /// Sleeps until a workspace is free. A thread that already holds them all would sleep for ever.
    pub fn lease(&self) -> Lease<'_, W> {
        Lease { shelf: &self.shelf, workspace: self.shelf.take(None) }
    }

    /// Lends one without waiting.
    ///
    /// # Errors
    /// Of the kind [`Busy`](crate::ErrorKind::Busy), if no workspace is free.
    pub fn try_lease(&self) -> Result<Lease<'_, W>> {
        self.lease_within(Duration::ZERO)
    }

    /// Waits for at most `timeout`.
    ///
    /// # Errors
    /// Of the kind [`Busy`](crate::ErrorKind::Busy), if no workspace came free.
    pub fn lease_within(&self, timeout: Duration) -> Result<Lease<'_, W>> {
        match self.shelf.take(Some(timeout)) {
            None if timeout.is_zero() => fail!(Busy, "every workspace is in use; there are {}", self.capacity),
            None => fail!(Busy, "every workspace stayed in use for {timeout:?}; there are {}", self.capacity),
            workspace => Ok(Lease { shelf: &self.shelf, workspace }),
        }
    }
}

impl<W> fmt::Debug for Executor<W> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Executor").field("capacity", &self.capacity).finish_non_exhaustive()
    }
}

/// One of an [`Executor`]'s workspaces. Dropping it, in a panic too, gives that back.
#[must_use = "the workspace goes back at once"]
pub struct Lease<'a, W> {
    shelf: &'a Shelf<W>,
    /// Present until it is dropped.
    workspace: Option<W>,
}

impl<W> Deref for Lease<'_, W> {
    type Target = W;

    fn deref(&self) -> &W {
        self.workspace.as_ref().expect("a lease has its workspace")
    }
}

impl<W> DerefMut for Lease<'_, W> {
    fn deref_mut(&mut self) -> &mut W {
        self.workspace.as_mut().expect("a lease has its workspace")
    }
}

impl<W> Drop for Lease<'_, W> {
    fn drop(&mut self) {
        if let Some(workspace) = self.workspace.take() {
            self.shelf.put_back(workspace);
        }
    }
}

impl<W: fmt::Debug> fmt::Debug for Lease<'_, W> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        (**self).fmt(f)
    }
}
