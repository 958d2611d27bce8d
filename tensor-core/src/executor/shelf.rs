//! The items that are not on loan, and the threads that wait for one.
//!
//! An item goes to whoever asks first, since keeping it for a thread that has yet to wake leaves a core idle.
//! Only a waiter that has long been passed over is owed one.

use super::sync::{Condvar, Mutex, MutexGuard};
use std::sync::PoisonError;
use std::time::{Duration, Instant};

pub struct Shelf<T> {
    stock: Mutex<Stock<T>>,
    /// Where the waiters that are owed nothing sleep, and the others.
    queues: [Condvar; 2],
    owed_after: Duration,
}

struct Stock<T> {
    /// The last to come back goes out first, while it is still in the cache.
    idle: Vec<T>,
    waiting: usize,
    /// How many of those are owed an item.
    owed: usize,
}

impl<T> Shelf<T> {
    pub fn new(items: Vec<T>, owed_after: Duration) -> Shelf<T> {
        let stock = Mutex::new(Stock { idle: items, waiting: 0, owed: 0 });
        Shelf { stock, queues: [Condvar::new(), Condvar::new()], owed_after }
    }

    /// Gives `None` if `patience` runs out. Without one it waits for ever.
    pub fn take(&self, patience: Option<Duration>) -> Option<T> {
        let mut stock = self.lock();
        if stock.idle.len() > stock.owed {
            return stock.idle.pop();
        }
        let (start, mut is_owed) = (Instant::now(), false);
        loop {
            let left = patience.map(|patience| patience.saturating_sub(start.elapsed()));
            if left == Some(Duration::ZERO) {
                stock.owed -= usize::from(is_owed);
                return None;
            }
            stock.waiting += 1;
            let queue = &self.queues[usize::from(is_owed)];
            stock = match left {
                Some(left) => queue.wait_timeout(stock, left).unwrap_or_else(PoisonError::into_inner).0,
                None => queue.wait(stock).unwrap_or_else(PoisonError::into_inner),
            };
            stock.waiting -= 1;
            if stock.idle.len() > if is_owed { 0 } else { stock.owed } {
                stock.owed -= usize::from(is_owed);
                return stock.idle.pop();
            }
            if !is_owed && start.elapsed() >= self.owed_after {
                (is_owed, stock.owed) = (true, stock.owed + 1);
            }
        }
    }

    /// `item` came from `take`, so there is room for it.
    pub fn put_back(&self, item: T) {
        let mut stock = self.lock();
        stock.idle.push(item);
        let (is_awaited, is_owed) = (stock.waiting > 0, stock.idle.len() <= stock.owed);
        drop(stock);
        // Notifying is a system call even when nobody waits.
        if is_awaited {
            self.queues[usize::from(is_owed)].notify_one();
        }
    }

    fn lock(&self) -> MutexGuard<'_, Stock<T>> {
        self.stock.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
