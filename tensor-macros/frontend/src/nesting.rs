//! Refuses source that nests so deep that parsing it would overflow rustc's stack.

use crate::diagnostic::{Result, refuse};
use proc_macro2::{Delimiter, Spacing, TokenStream, TokenTree};

const MAX_BRACKETS: usize = 64;
const MAX_OPERATORS: usize = 512;

/// These keywords join or open expressions, as operators do.
const KEYWORDS: [&str; 8] = ["as", "break", "for", "if", "match", "return", "while", "yield"];

/// A token that opens a type counts as this many operators, since the parser needs that much more stack for it.
const TYPE_WEIGHT: usize = 6;
const TYPE_KEYWORDS: [&str; 5] = ["const", "dyn", "fn", "impl", "mut"];

pub fn check(tokens: TokenStream) -> Result<()> {
    depth(tokens, 0).map(drop)
}

/// A bound on the depth of any syntax tree of `tokens`: each operator or bracket of an expression may add a level.
fn depth(tokens: TokenStream, brackets: usize) -> Result<usize> {
    let (mut deepest, mut operators, mut inner) = (0, 0, 0);
    // A comma ends neither generic arguments nor a closure's parameters.
    let mut unclosed = 0usize;
    let (mut follows_block, mut in_attribute) = (false, false);
    for token in tokens {
        let word = if let TokenTree::Ident(word) = &token { word.to_string() } else { String::new() };
        let starts_attribute = matches!(&token, TokenTree::Punct(punct) if punct.as_char() == '#');
        if follows_block && (starts_attribute || !["", "else", "as"].contains(&&*word)) {
            (operators, inner, unclosed) = (0, 0, 0);
        }
        follows_block = false;
        match &token {
            TokenTree::Group(group) if brackets == MAX_BRACKETS => {
                refuse!(at group, "brackets nest more than {MAX_BRACKETS} deep here; name the parts with `let`")
            }
            TokenTree::Group(group) => {
                inner = inner.max(depth(group.stream(), brackets + 1)?);
                operators += usize::from(!in_attribute);
                (follows_block, in_attribute) = (group.delimiter() == Delimiter::Brace, false);
            }
            TokenTree::Punct(punct) => match (punct.as_char(), punct.spacing()) {
                ('#', _) => in_attribute = true,
                ('!', _) if in_attribute => {}
                (';', _) => (operators, inner, unclosed) = (0, 0, 0),
                (',', _) => (operators, inner) = (unclosed, if unclosed == 0 { 0 } else { inner }),
                ('<', _) => (operators, unclosed) = (operators + TYPE_WEIGHT, unclosed + TYPE_WEIGHT),
                ('|', Spacing::Alone) => (operators, unclosed) = (operators + 1, unclosed + 1),
                ('&', _) => operators += TYPE_WEIGHT,
                ('>', _) => (operators, unclosed) = (operators + 1, unclosed.saturating_sub(TYPE_WEIGHT)),
                _ => operators += 1,
            },
            _ if TYPE_KEYWORDS.contains(&&*word) => operators += TYPE_WEIGHT,
            _ => operators += usize::from(KEYWORDS.contains(&&*word)),
        }
        deepest = deepest.max(operators + inner);
        if deepest > MAX_OPERATORS {
            refuse!(at token, "this expression chains more than {MAX_OPERATORS} operators and brackets; split it with `let`");
        }
    }
    Ok(deepest)
}
