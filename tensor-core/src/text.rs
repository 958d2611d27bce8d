//! Numbers and lists as a reader wants them.

use alloc::string::{String, ToString};
use alloc::vec::Vec;
#[cfg(target_os = "none")]
use num_traits::Float;

/// A message that offers keys lists at most so many.
const MAX_LISTED: usize = 20;

/// `1,234,567`.
pub(crate) fn grouped(number: usize) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", grouped(thousands), number % 1000),
    }
}

/// `1 kernel`, `2 kernels`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

/// `640 bytes`, `1.5 KiB`, `64 MiB`.
pub(crate) fn bytes(count: usize) -> String {
    let power = (count.max(1).ilog2() / 10).min(3);
    let Some(unit) = [None, Some("KiB"), Some("MiB"), Some("GiB")][power as usize] else {
        return counted(count, "byte");
    };
    let scaled = format!("{:.1}", count as f64 / 1024f64.powi(power as i32));
    format!("{} {unit}", scaled.trim_end_matches(".0"))
}

/// `line 3`, `lines 3, 4`.
pub(crate) fn lines(numbers: &[u32]) -> String {
    let listed: Vec<String> = numbers.iter().map(u32::to_string).collect();
    format!("line{} {}", if numbers.len() == 1 { "" } else { "s" }, listed.join(", "))
}

/// `a; b; and 3 more`.
pub(crate) fn listed<'a>(keys: impl IntoIterator<Item = &'a str>) -> String {
    let mut keys = keys.into_iter();
    let shown = keys.by_ref().take(MAX_LISTED).collect::<Vec<_>>().join("; ");
    match keys.count() {
        0 => shown,
        rest => format!("{shown}; and {rest} more"),
    }
}
