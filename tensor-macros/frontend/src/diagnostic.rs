//! Errors, and where they point.

use crate::items::Origin;
use proc_macro2::{LineColumn, Span, TokenStream};
use quote::ToTokens;

/// A mistake in the user's code. It is raised without a place, and takes that of the innermost
/// piece of the user's own source that it passes on its way out.
#[derive(Debug)]
pub struct Fault {
    message: String,
    place: Option<TokenStream>,
    /// Whether `place` is known to be in the user's source.
    is_settled: bool,
    /// The file and line of the imported code that it arose in.
    source: Option<String>,
}

pub type Result<T, E = Fault> = std::result::Result<T, E>;

impl Fault {
    pub fn at(mut self, place: &dyn ToTokens) -> Fault {
        self.place.get_or_insert_with(|| place.to_token_stream());
        self
    }

    /// On the way out of `origin`'s code. A place in the library is forgotten, since the user cannot see
    /// it, and one in imported code is quoted, since rustc cannot show one in another crate.
    pub fn leaving(mut self, origin: Origin) -> Fault {
        match origin {
            _ if self.is_settled => {}
            Origin::User => self.is_settled = self.place.is_some(),
            Origin::Library => self.place = None,
            Origin::Imported(_) => {
                let start = self.place.take().and_then(|place| place.into_iter().next()).map(|token| token.span());
                self.source = self.source.or(start.map(|start| format!("{}:{}", start.file(), start.start().line)));
            }
        }
        self
    }

    fn into_error(self) -> syn::Error {
        let source = self.source.map(|source| format!("\nin imported code at {source}"));
        let message = self.message + &source.unwrap_or_default();
        match self.place {
            Some(place) => syn::Error::new_spanned(place, message),
            None => syn::Error::new(Span::call_site(), message),
        }
    }
}

impl From<String> for Fault {
    fn from(message: String) -> Fault {
        Fault { message, place: None, is_settled: false, source: None }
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

/// Returns an error with a formatted message, optionally `at` some syntax.
macro_rules! refuse {
    (at $place:expr, $($message:tt)+) => {
        return Err($crate::diagnostic::Fault::from(format!($($message)+)).at(&$place).into())
    };
    ($($message:tt)+) => {
        return Err($crate::diagnostic::Fault::from(format!($($message)+)).into())
    };
}
pub(crate) use refuse;

/// A hint that names the closest of `known`, or nothing if none is close.
pub fn suggestion<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let distance = |other: &str| strsim::osa_distance(&name.to_lowercase(), &other.to_lowercase());
    let closest = known.into_iter().map(|other| (distance(other), other)).min();
    closest
        .filter(|(distance, _)| *distance <= name.len().div_ceil(3))
        .map_or(String::new(), |(_, other)| format!("; did you mean `{other}`?"))
}

/// A module's errors. Several entry points may reach one mistake, which is reported once.
#[derive(Default)]
pub struct Report {
    errors: Vec<(LineColumn, syn::Error)>,
}

impl Report {
    pub fn keep<T>(&mut self, result: Result<T>) -> Option<T> {
        let error = match result {
            Ok(value) => return Some(value),
            Err(fault) => fault.into_error(),
        };
        let start = error.span().start();
        if self.errors.iter().all(|(known, _)| *known != start) {
            self.errors.push((start, error));
        }
        None
    }

    pub fn is_clean(&self) -> bool {
        self.errors.is_empty()
    }

    pub fn into_result(self) -> syn::Result<()> {
        let combined = self.errors.into_iter().map(|(_, error)| error).reduce(|mut all, error| {
            all.combine(error);
            all
        });
        combined.map_or(Ok(()), Err)
    }
}
