use alloc::boxed::Box;
use alloc::string::{String, ToString};
use core::fmt;
use core::panic::{RefUnwindSafe, UnwindSafe};

/// A `Result` whose error is this crate's.
pub type Result<T, E = Error> = core::result::Result<T, E>;

/// Something that only the run could know was wrong. Its message names the argument and the values.
///
/// A call that fails leaves parameters, buffers and optimizer state as they were.
///
/// If another error caused it, [`source`](std::error::Error::source) gives that. For a file that the system cannot
/// read or write, it is the [`std::io::Error`].
///
/// On a target with no operating system, nothing is formatted: the message has names in braces where the values would be.
pub struct Error(Held);

#[cfg(not(target_os = "none"))]
type Held = Box<Details>;
#[cfg(target_os = "none")]
type Held = Details;
#[cfg(not(target_os = "none"))]
type Message = String;
#[cfg(target_os = "none")]
type Message = &'static str;

struct Details {
    kind: ErrorKind,
    message: Message,
    cause: Option<Box<dyn core::error::Error + Send + Sync>>,
}

// An error never changes once it has been returned, so a panic cannot leave it half changed.
impl UnwindSafe for Error {}
impl RefUnwindSafe for Error {}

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
    pub(crate) fn new(kind: ErrorKind, message: Message) -> Error {
        Error(Held::from(Details { kind, message, cause: None }))
    }

    /// An error of the kind [`ErrorKind::Data`], for a [`Dataset`](crate::data::Dataset) of your own to return.
    #[cfg(not(target_os = "none"))]
    #[cold]
    pub fn data(message: impl fmt::Display) -> Error {
        Error::new(ErrorKind::Data, message.to_string())
    }

    /// The same error, with `cause` as its [`source`](std::error::Error::source). The message stays as it is.
    #[cold]
    #[must_use]
    pub(crate) fn caused_by(mut self, cause: impl Into<Box<dyn core::error::Error + Send + Sync>>) -> Error {
        self.0.cause = Some(cause.into());
        self
    }

    /// What it is about.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.0.message.as_ref())
    }
}

/// The message again, since this is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl core::error::Error for Error {
    fn source(&self) -> Option<&(dyn core::error::Error + 'static)> {
        Some(self.0.cause.as_deref()?)
    }
}

/// An [`Error`] of some kind, with a formatted message. Where there may be no heap, its arguments are not evaluated.
macro_rules! error {
    ($kind:ident, $text:literal $($arguments:tt)*) => {{
        #[cfg(not(target_os = "none"))]
        let message = format!($text $($arguments)*);
        #[cfg(target_os = "none")]
        let (message, _) = ($text, || format!($text $($arguments)*));
        $crate::Error::new($crate::ErrorKind::$kind, message)
    }};
}
pub(crate) use error;

/// Returns such an error.
macro_rules! fail {
    ($($error:tt)+) => {
        return Err($crate::error::error!($($error)+))
    };
}
pub(crate) use fail;
