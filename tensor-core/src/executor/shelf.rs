//! The items that are not on loan, and the threads that wait for one.

use super::sync::{Condvar, Mutex, MutexGuard};
use std::sync::PoisonError;
use std::time::{Duration, Instant};

pub struct Shelf<T> {
    stock: Mutex<Stock<T>>,
    returned: Condvar,
}

struct Stock<T> {
    /// The last to come back goes out first, while it is still in the cache.
    idle: Vec<T>,
    waiting: usize,
}

impl<T> Shelf<T> {
    pub fn new(items: Vec<T>) -> Shelf<T> {
        Shelf { stock: Mutex::new(Stock { idle: items, waiting: 0 }), returned: Condvar::new() }
    }

    /// Gives `None` if `patience` runs out. Without one it waits for ever.
    pub fn take(&self, patience: Option<Duration>) -> Option<T> {
        let mut stock = self.lock();
        // An item is kept for each waiter, or a thread that asks again at once would starve them.
        if stock.idle.len() > stock.waiting {
            return stock.idle.pop();
        }
        if patience == Some(Duration::ZERO) {
            return None;
        }
        let deadline = patience.and_then(|patience| Instant::now().checked_add(patience));
        stock.waiting += 1;
        loop {
            stock = match deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())) {
                Some(left) => self.returned.wait_timeout(stock, left).unwrap_or_else(PoisonError::into_inner).0,
                None => self.returned.wait(stock).unwrap_or_else(PoisonError::into_inner),
            };
            if !stock.idle.is_empty() || deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                stock.waiting -= 1;
                return stock.idle.pop();
            }
        }
    }

    /// `item` came from `take`, so there is room for it.
    pub fn put_back(&self, item: T) {
        let mut stock = self.lock();
        stock.idle.push(item);
        let is_awaited = stock.waiting > 0;
        drop(stock);
        // Notifying is a system call even when nobody waits.
        if is_awaited {
            self.returned.notify_one();
        }
    }

    fn lock(&self) -> MutexGuard<'_, Stock<T>> {
        self.stock.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
