//! Whose source some code is in. That decides which names it sees, and where its errors point.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    User,
    Library,
    /// Another `#[model]` module, by its id.
    Imported(u64),
}
