use super::*;

const QUERY: &str = "What should I cook tonight?";

fn embedder() -> Result<Embedder> {
    Embedder::load(&Options::parse_from(["embed", QUERY]).files)
}

#[test]
#[ignore = "needs the model: set MINILM_WEIGHTS, or use the feature `hub`"]
fn similarities_are_those_of_transformers() -> Result<()> {
    // One batch, in which two lines are padded and one is cut.
    let long = "rain ".repeat(200) + &"soup ".repeat(400);
    let expected = [
        (0.38839, "Simmer the tomatoes with garlic, then toss in the pasta."),
        (0.09505, "The café in Zürich closes at six."),
        (0.08200, long.as_str()),
    ];
    let matches = embedder()?.search(QUERY, &expected.map(|(_, line)| line))?;
    for (similarity, line) in expected {
        let (found, _) = matches.iter().find(|(_, own)| *own == line).unwrap();
        assert!((found - similarity).abs() < 1e-4, "{found} is not {similarity}: {line}");
    }
    Ok(())
}

#[test]
#[ignore = "needs the model: set MINILM_WEIGHTS, or use the feature `hub`"]
fn the_nearest_line_is_found_in_a_later_batch() -> Result<()> {
    let recipe = SENTENCES.lines().next().unwrap();
    let lines: Vec<_> = SENTENCES.lines().skip(1).cycle().take(net::BATCH + 2).chain([recipe]).collect();
    let matches = embedder()?.search(QUERY, &lines)?;
    assert_eq!((matches.len(), matches[0].1), (lines.len(), recipe));
    Ok(())
}
