use super::*;

/// The new tokens, and all that was printed.
fn run(arguments: &[&str]) -> Result<(Vec<u32>, String)> {
    let mut out = Vec::new();
    let ids = generate(&Options::parse_from(["generate"].iter().chain(arguments)), &mut out)?;
    Ok((ids, String::from_utf8(out)?))
}

#[test]
fn the_first_new_word_keeps_its_space() -> Result<()> {
    let sentencepiece = r#"{
        "decoder": { "type": "Metaspace", "replacement": "▁", "prepend_scheme": "always" },
        "model": { "type": "WordLevel", "unk_token": "?", "vocab": { "?": 0, "▁rain": 1, "▁soup": 2 } }
    }"#;
    let tokenizer: Tokenizer = sentencepiece.parse().map_err(Error::from_boxed)?;
    let mut next_piece = pieces_after(&tokenizer, &[1])?;
    assert_eq!([next_piece(2)?, next_piece(1)?], [" soup", " rain"]);
    Ok(())
}

#[test]
#[ignore = "needs the model: set GPT2_WEIGHTS, or use the feature `hub`"]
fn greedy_tokens_are_those_of_transformers() -> Result<()> {
    // From `generate(max_new_tokens=50, do_sample=False)` in transformers 5.27.
    let expected = [
        262, 749, 3665, 8217, 319, 262, 5440, 13, 198, 198, 464, 3644, 318, 257, 4572, 326, 460, 1620, 3716, 16765, 11,
        290, 340, 460, 1620, 777, 16765, 287, 257, 835, 326, 318, 845, 2092, 284, 262, 1692, 3632, 13, 198, 198, 464,
        3644, 318, 635, 6007, 286, 9489, 16765, 326,
    ];
    let (ids, text) = run(&["--greedy", "Alan Turing theorized that computers would one day become"])?;
    assert_eq!(ids, expected, "{text}");
    Ok(())
}

#[test]
#[ignore = "needs the model: set GPT2_WEIGHTS, or use the feature `hub`"]
fn characters_of_several_tokens_are_printed_whole() -> Result<()> {
    let prompt = "The Japanese word for cat is 猫, and the word for dog is";
    let (ids, text) = run(&["--greedy", "--tokens=4", prompt])?;
    // The first three tokens each hold one byte of the character.
    assert_eq!((ids, text), (vec![13328, 234, 104, 11], format!("{prompt} 猫,\n")));
    assert_eq!(run(&["--greedy", "--tokens=2", prompt])?.1.trim_end(), prompt);
    Ok(())
}

#[test]
fn samples_follow_the_temperature_the_cut_and_the_seed() -> Result<()> {
    // At half the temperature, odds of 2 to 1 become 4 to 1. All the other tokens are nearly as likely, but are cut.
    let mut scores = vec![-0.01; net::VOCAB];
    (scores[50_000], scores[7]) = (2f32.ln(), 0.0);
    let mut ws = Workspace::new(&Cpu::new())?;
    let mut draw = |seed, count| {
        ws.seed(seed);
        (0..count).map(|_| net::sample(&mut ws, &scores, 0.5, 2)).collect::<Result<Vec<_>, _>>()
    };
    let ids = draw(1, 300)?;
    let [first, second] = [50_000, 7].map(|id| ids.iter().filter(|&&own| own == id).count());
    assert!(first + second == 300 && (220..=260).contains(&first), "{first} and {second}");
    assert_eq!(draw(1, 30)?, ids[..30]);
    assert_ne!(draw(2, 30)?, ids[..30]);
    Ok(())
}
