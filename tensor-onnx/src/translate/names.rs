//! Makes distinct identifiers of a file's names, which may be any text.

use std::collections::HashSet;

/// A longer name keeps its end, which tells it from its neighbours.
const MAX_LENGTH: usize = 56;

const RESERVED: &str = "abstract as async await become box break const continue crate do dyn else enum extern false final fn \
                        for forward gen if impl in let loop macro match mod move mut override priv pub ref return self \
                        static struct super trait true try type typeof unsafe unsized use virtual where while yield";

#[derive(Default)]
pub struct Names(HashSet<String>);

impl Names {
    pub fn fresh(&mut self, name: &str) -> String {
        let words = name.trim_end_matches("_output_0").split(|letter: char| !letter.is_ascii_alphanumeric());
        let joined = Vec::from_iter(words.filter(|word| !word.is_empty())).join("_").to_ascii_lowercase();
        let mut fresh = joined[joined.len().saturating_sub(MAX_LENGTH)..].to_string();
        if !fresh.starts_with(char::is_alphabetic)
            || (fresh.len() <= 8 && RESERVED.split(' ').any(|word| word == fresh))
        {
            fresh.insert_str(0, "v_");
        }
        while !self.0.insert(fresh.clone()) {
            fresh += &format!("_{}", self.0.len());
        }
        fresh
    }
}
