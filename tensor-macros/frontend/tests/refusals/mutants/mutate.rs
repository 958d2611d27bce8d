//! Changes to tokens, and to whole arguments, statements and items.

use super::corpus::{Corpus, Token, tokens};
use fastrand::Rng;
use proc_macro2::Delimiter;
use std::ops::Range;

const NUMBERS: &str = "0 1 2 3 7 16 17 64 -1 -2 255 256 65536 2147483647 2147483648 4294967295 4294967296 \
                       4503599627370496 -4503599627370496 9223372036854775807 9223372036854775808 0.0 -0.5 1e39 \
                       1e-46 1e999 f32::NAN f32::INFINITY u32::MAX B (B-1) (2*B) (B*B) (B/2) (3-B)";
const VALUES: &str = "() [] [[]] [1] [0,0] [-1,2] (1,) None true false \"\" \"{}\" \"same\" .. (1..) (3..1) (0..B) self _ \
                      relu (|a|a) (|a,b|(a,b)) u8 u32 bool f32 zeros([]) arange(3) (arange(1)>0) r#type é";
const WRAPPERS: [&str; 12] = [
    "($ as u32)",
    "($ as u8)",
    "($ as bool)",
    "(-$)",
    "[$]",
    "[$, $]",
    "($ * $)",
    "$[0]",
    "$[None]",
    "$.sum()",
    "$.flip([0])",
    "scan(|h, x| (h + x.sum(), x), 0.0, $).1",
];

pub fn mutant(corpus: &Corpus, random: &mut Rng) -> String {
    let mut model = choose(corpus, random).clone();
    for _ in 0..[1, 1, 1, 2, 2, 4][random.usize(..6)] {
        while mutate(&mut model, corpus, random).is_none() {}
    }
    format!("mod m {model}")
}

fn choose<'a>(corpus: &'a Corpus, random: &mut Rng) -> &'a Token {
    let models = if random.usize(..4) == 0 { &corpus.modules } else { &corpus.operations };
    &models[random.usize(..models.len())]
}

/// Gives `None` if the change does not suit the token that it drew.
fn mutate(model: &mut Token, corpus: &Corpus, random: &mut Rng) -> Option<()> {
    let kind = random.usize(..16);
    let mut donor = if random.bool() { model.clone() } else { choose(corpus, random).clone() };
    let parsed = |text: &str| tokens(text.parse().expect("it is balanced"));
    // An empty module has no token to draw.
    if count(model) == 0 {
        *model = choose(corpus, random).clone();
    }
    for _ in 0..50 {
        let (list, at) = draw(model, random)?;
        let (others, other) = draw(&mut donor, random)?;
        let (own, is_value) = (class(list, at), matches!(class(list, at), Class::Number | Class::Name));
        let (range, new) = match kind {
            0..=3 if own == Class::Number => {
                (at..at + 1, parsed(random.choice(NUMBERS.split(' ').collect::<Vec<_>>())?))
            }
            4 if is_value => (at..at + 1, parsed(random.choice(VALUES.split(' ').collect::<Vec<_>>())?)),
            5 | 6 if is_value => (at..at + 1, parsed(&random.choice(WRAPPERS)?.replace('$', &list[at].to_string()))),
            7 if own == Class::Callee && class(others, other) == own => (at..at + 1, vec![others[other].clone()]),
            8 if class(others, other) == own => (at..at + 1, vec![others[other].clone()]),
            9 => (at..at + 1, vec![list[at].clone(); 2 * random.usize(..2)]),
            10 if at > 0 => (at - 1..at + 1, vec![list[at].clone(), list[at - 1].clone()]),
            11 => (clause(list, at), Vec::new()),
            12 => (clause(list, at), [&list[clause(list, at)]; 2].concat()),
            13 => (clause(list, at), others[clause(others, other)].to_vec()),
            14 => (clause(list, at).start..clause(list, at).start, others[clause(others, other)].to_vec()),
            15 if own == Class::Number => (at..at + 1, parsed(&random.usize(1..40).to_string())),
            _ => continue,
        };
        list.splice(range, new);
        return Some(());
    }
    None
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Number,
    Name,
    Callee,
    Operator,
    Group(Delimiter),
}

fn class(list: &[Token], at: usize) -> Class {
    match (&list[at], list.get(at + 1)) {
        (Token::Group(delimiter, _), _) => Class::Group(*delimiter),
        (Token::Word(word), _) if word.starts_with(|first: char| first.is_ascii_digit()) => Class::Number,
        (Token::Word(word), _) if !word.starts_with(|first: char| first.is_alphabetic() || first == '"') => {
            Class::Operator
        }
        (_, Some(Token::Group(Delimiter::Parenthesis, _))) => Class::Callee,
        _ => Class::Name,
    }
}

/// The argument, field, statement or item around a token, with its separator.
fn clause(list: &[Token], at: usize) -> Range<usize> {
    let ends = |token: &Token| match token {
        Token::Word(word) => word.ends_with([',', ';']),
        Token::Group(delimiter, _) => *delimiter == Delimiter::Brace,
    };
    let start = list[..at].iter().rposition(ends).map_or(0, |end| end + 1);
    start..list[at..].iter().position(ends).map_or(list.len(), |end| at + end + 1)
}

fn count(token: &Token) -> usize {
    if let Token::Group(_, inside) = token { inside.iter().map(|own| 1 + count(own)).sum() } else { 0 }
}

/// Any token within `group`, as the list that holds it and its position there.
fn draw<'a>(group: &'a mut Token, random: &mut Rng) -> Option<(&'a mut Vec<Token>, usize)> {
    let mut skipped = random.choice(0..count(group))?;
    let mut current = group;
    loop {
        let Token::Group(_, list) = current else { return None };
        let mut at = 0;
        while skipped > count(&list[at]) {
            (skipped, at) = (skipped - 1 - count(&list[at]), at + 1);
        }
        if skipped == 0 {
            return Some((list, at));
        }
        (current, skipped) = (&mut list[at], skipped - 1);
    }
}
