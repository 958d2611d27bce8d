use std::fmt;

/// A `Result` whose error is this crate's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Something that only the run could know was wrong. Its message names the argument and the values.
///
/// A call that fails leaves parameters, buffers and optimizer state as they were.
pub struct Error(Box<(ErrorKind, String)>);

/// What an [`Error`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A length or shape does not fit.
    Shape,
    /// A label, index, probability or hyperparameter is outside its range.
    OutOfRange,
    /// A model has no tensor with that key, or a workspace no intermediate with that name.
    Key,
    /// A file cannot be read or written, is damaged, or does not fit the model.
    Checkpoint,
    /// An allocation failed.
    OutOfMemory,
    /// A device failed, or values from two devices were mixed.
    Device,
    /// A dataset cannot be read, or is damaged.
    Data,
    /// Every workspace of an [`Executor`](crate::Executor) is in use.
    Busy,
    /// An entry point with `#[check(..)]` met a NaN or an infinity.
    NotFinite,
    /// The ranks of a [`ProcessGroup`](crate::distributed::ProcessGroup) cannot meet, disagree, or have lost one.
    Distributed,
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: String) -> Error {
        Error(Box::new((kind, message)))
    }

    /// An error of the kind [`ErrorKind::Data`], for a [`Dataset`](crate::data::Dataset) of your own to return.
    #[cold]
    pub fn data(message: impl fmt::Display) -> Error {
        Error::new(ErrorKind::Data, message.to_string())
    }

    /// What it is about.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.1)
    }
}

/// The message again, since this is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

/// Returns an [`Error`] of some kind, with a formatted message.
macro_rules! fail {
    ($kind:ident, $($message:tt)+) => {
        return Err($crate::Error::new($crate::ErrorKind::$kind, format!($($message)+)))
    };
}
pub(crate) use fail;
