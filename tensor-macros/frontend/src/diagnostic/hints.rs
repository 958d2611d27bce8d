//! The likely fix for a name that means nothing here. Each hint is empty, or starts with "; ".

const HABITS: &str = include_str!("habits.txt");

/// A section of `habits.txt`.
#[derive(Clone, Copy, Debug)]
pub enum Topic {
    Operation,
    Usage,
    Argument,
    Block,
    Field,
    Name,
    Type,
    Macro,
    Attribute,
    Initialiser,
}

/// Our way to write `name` if it is a known habit, and otherwise the closest of `known`.
pub fn hint<'a>(topic: Topic, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    let hint = habit(topic, name).and_then(|advice| match advice.strip_prefix("= ") {
        Some(ours) => {
            let (names, note) = ours.split_at(ours.find("; ").unwrap_or(ours.len()));
            names
                .split(' ')
                .find(|spelling| known.contains(spelling))
                .map(|spelling| format!("; write `{spelling}`{note}"))
        }
        None => Some(format!("; {advice}")),
    });
    hint.unwrap_or_else(|| suggestion(name, known))
}

/// Gives a `hint` where there are no names to choose from.
pub fn advice(topic: Topic, name: &str) -> String {
    hint(topic, name, [])
}

fn habit(topic: Topic, name: &str) -> Option<&'static str> {
    let name = name.trim_start_matches("r#");
    let heading = format!("[{topic:?}]");
    let section = HABITS.lines().skip_while(|line| *line != heading).take_while(|line| !line.is_empty());
    let mut habits = section.filter_map(|line| line.split_once(": "));
    habits.find(|(names, _)| names.split(' ').any(|known| known == name)).map(|(_, advice)| advice)
}

/// Suggests the names in `known` that `name` is most likely a typo for, if any is close.
pub fn suggestion<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let others = known.into_iter().filter(|other| *other != name);
    let mut close: Vec<(usize, &str)> = others.filter_map(|other| Some((distance(name, other)?, other))).collect();
    close.sort_unstable();
    close.dedup();
    let best = close.iter().take_while(|(distance, _)| *distance == close[0].0).take(3);
    let best: Vec<String> = best.map(|(_, other)| format!("`{other}`")).collect();
    if best.is_empty() { String::new() } else { format!("; did you mean {}?", listed(&best, "or")) }
}

/// The edit distance, if the names are close. Case and underscores do not count, and a short name must start alike.
fn distance(name: &str, other: &str) -> Option<usize> {
    const PART_OF_IT: usize = usize::MAX;
    let [plain, plain_other] = [name, other].map(|text| text.to_lowercase().replace('_', ""));
    let most = if plain.len() == 1 { 0 } else { (plain.len() / 4).clamp(1, 3) };
    if plain.len().abs_diff(plain_other.len()) <= most {
        let edits = strsim::osa_distance(&plain, &plain_other);
        let starts_alike = plain.len() > 4 || plain_other.chars().take(2).any(|letter| plain.starts_with(letter));
        if edits <= most && starts_alike {
            return Some(edits);
        }
    }
    let has_its_words = name.split('_').all(|word| other.split('_').any(|part| part == word));
    let is_cut_short = plain.len() > 3 && plain_other.starts_with(&plain) && 2 * plain.len() >= plain_other.len();
    let runs_on = plain_other.len() > 5 && plain.starts_with(&plain_other) && plain.len() <= plain_other.len() + 3;
    (plain.len() > 2 && has_its_words || is_cut_short || runs_on).then_some(PART_OF_IT)
}

/// Joins `items` as in "a, b or c".
pub fn listed(items: &[String], conjunction: &str) -> String {
    match items {
        [most @ .., last] if !most.is_empty() => format!("{} {conjunction} {last}", most.join(", ")),
        _ => items.concat(),
    }
}
