//! Errors, and where they point.

mod hints;
mod report;

pub use hints::{Topic, advice, hint, listed, suggestion};
pub use report::{Report, our_bug};

use crate::origin::Origin;
use proc_macro2::{Span, TokenStream};
use quote::ToTokens;

/// An error names at most this many of the calls that led to it.
const MAX_CALLERS: usize = 4;

/// The independent mistakes that left something without a value. A fault with none comes from using
/// a value that another mistake has poisoned.
#[derive(Debug)]
pub struct Fault {
    mistakes: Vec<Mistake>,
    is_final: bool,
}

/// A mistake is raised without a place. It takes the place of the innermost part of the user's
/// source that it passes on its way out.
#[derive(Debug, Default)]
struct Mistake {
    message: String,
    place: Option<TokenStream>,
    /// Whether `place` is known to be in the user's source.
    is_settled: bool,
    blame: Option<Blame>,
    /// The file and line of the imported code that the mistake arose in.
    source: Option<String>,
    /// The lines of the calls that led to `place`, innermost first.
    callers: Vec<u32>,
}

/// The part of a call that is at fault, for the caller to find in its own syntax.
#[derive(Clone, Debug)]
pub enum Blame {
    /// The argument for the parameter of this name.
    Parameter(String),
    Position(usize),
    /// The name in `name = value`.
    Label(String),
}

pub type Result<T, E = Fault> = std::result::Result<T, E>;

impl Fault {
    /// A fault with no message, for the use of something whose own mistake is reported already.
    pub fn consequence() -> Fault {
        Fault { mistakes: Vec::new(), is_final: false }
    }

    /// Stops the search for more mistakes. After a limit or a failed assertion, they would not be independent.
    pub fn made_final(self) -> Fault {
        Fault { is_final: true, ..self }
    }

    pub fn is_final(&self) -> bool {
        self.is_final
    }

    /// Orders faults by how much of the source they touch: fewer mistakes first, and then those that come later.
    pub fn extent(&self) -> impl Ord + use<> {
        let first = self.mistakes.iter().filter_map(Mistake::start).map(|span| span.start()).min();
        (self.mistakes.len(), std::cmp::Reverse(first))
    }

    pub fn and(mut self, other: Fault) -> Fault {
        self.is_final |= other.is_final;
        for mistake in other.mistakes {
            let start = |mistake: &Mistake| mistake.start().map(|span| span.start());
            if !self.mistakes.iter().any(|known| known.message == mistake.message && start(known) == start(&mistake)) {
                self.mistakes.push(mistake);
            }
        }
        self
    }

    pub fn at(self, place: &dyn ToTokens) -> Fault {
        self.change_unplaced(|mistake| mistake.place = Some(place.to_token_stream()))
    }

    pub fn blaming(self, blame: Blame) -> Fault {
        self.change_unplaced(|mistake| mistake.blame = Some(blame.clone()))
    }

    /// A message that opens with a name in backticks blames the parameter of that name.
    pub fn change_blame(self, change: impl Fn(Blame) -> Option<Blame>) -> Fault {
        self.change_unplaced(|mistake| mistake.blame = mistake.take_blame().and_then(&change))
    }

    /// Points at the blamed syntax, where `find` has it.
    pub fn at_blamed(self, find: impl Fn(Blame) -> Option<TokenStream>) -> Fault {
        self.change_unplaced(|mistake| mistake.place = mistake.take_blame().and_then(&find))
    }

    pub fn followed_by(self, text: &str) -> Fault {
        self.change_unplaced(|mistake| mistake.message += text)
    }

    /// Records the caller's line as the fault leaves one of the user's functions, whose shapes come from that caller.
    pub fn called_from(mut self, line: u32) -> Fault {
        for mistake in
            self.mistakes.iter_mut().filter(|mistake| mistake.is_settled && mistake.callers.len() < MAX_CALLERS)
        {
            if mistake.start().is_some_and(|span| span.start().line != line as usize)
                && !mistake.callers.contains(&line)
            {
                mistake.callers.push(line);
            }
        }
        self
    }

    /// Forgets a place that says nothing, so that the mistakes there take the caller's.
    pub fn not_at(mut self, place: Span) -> Fault {
        for mistake in &mut self.mistakes {
            if mistake.start().is_some_and(|span| span.start() == place.start()) {
                (mistake.place, mistake.is_settled, mistake.callers) = (None, false, Vec::new());
            }
        }
        self
    }

    /// Updates the places as the fault leaves `origin`'s code. A place in the library is forgotten, since the user
    /// cannot see it. A place in imported code is quoted, since rustc cannot show one in another crate.
    pub fn leaving(mut self, origin: Origin) -> Fault {
        for mistake in self.mistakes.iter_mut().filter(|mistake| !mistake.is_settled) {
            match origin {
                Origin::User => mistake.is_settled = mistake.place.is_some(),
                Origin::Library => mistake.place = None,
                Origin::Imported(_) => {
                    let here = mistake.start().map(|start| format!("{}:{}", start.file(), start.start().line));
                    (mistake.source, mistake.place) = (mistake.source.take().or(here), None);
                }
            }
        }
        self
    }

    fn change_unplaced(mut self, change: impl FnMut(&mut Mistake)) -> Fault {
        self.mistakes.iter_mut().filter(|mistake| mistake.place.is_none()).for_each(change);
        self
    }
}

impl Mistake {
    fn start(&self) -> Option<Span> {
        Some(self.place.clone()?.into_iter().next()?.span())
    }

    fn take_blame(&mut self) -> Option<Blame> {
        let opening = || Some(self.message.strip_prefix('`')?.split(['`', ' ']).next()?.into());
        self.blame.take().or_else(|| opening().map(Blame::Parameter))
    }

    fn into_error(self) -> syn::Error {
        let mut message = self.message;
        message.extend(self.source.map(|source| format!("\nin imported code at {source}")));
        message.extend(self.callers.iter().map(|line| format!("\ncalled from line {line}")));
        match self.place {
            Some(place) => syn::Error::new_spanned(place, message),
            None => syn::Error::new(Span::call_site(), message),
        }
    }
}

impl From<String> for Fault {
    fn from(message: String) -> Fault {
        Fault { mistakes: vec![Mistake { message, ..Mistake::default() }], is_final: false }
    }
}

pub trait Locate {
    /// Points an error here, unless it has a place already.
    fn at(self, place: &dyn ToTokens) -> Self;
}

impl<T> Locate for Result<T> {
    fn at(self, place: &dyn ToTokens) -> Self {
        self.map_err(|fault| fault.at(place))
    }
}

/// Returns an error with a formatted message. It may be `at` some syntax, be `blaming` a part of the
/// call, or be `finally`, so that nothing after it is checked.
macro_rules! refuse {
    (at $place:expr, $($message:tt)+) => {
        return Err($crate::diagnostic::Fault::from(format!($($message)+)).at(&$place).into())
    };
    (blaming $blame:expr, $($message:tt)+) => {
        return Err($crate::diagnostic::Fault::from(format!($($message)+)).blaming($blame).into())
    };
    (finally $($message:tt)+) => {
        return Err($crate::diagnostic::Fault::from(format!($($message)+)).made_final().into())
    };
    ($($message:tt)+) => {
        return Err($crate::diagnostic::Fault::from(format!($($message)+)).into())
    };
}
pub(crate) use refuse;
