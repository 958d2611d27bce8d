use super::*;

#[test]
fn a_repeated_sentence_is_learnt_and_recited() -> Result<()> {
    let (cpu, sentence) = (Cpu::new(), "The quick brown fox jumps over the lazy dog. ");
    let text = sentence.repeat(20);
    let model = train(&cpu, text.as_bytes(), 80)?;
    // Knowing only the last byte would leave a loss of about 0.6.
    let loss = mean_loss(&cpu, &model, text.as_bytes())?;
    assert!(loss < 0.2, "{loss}");
    let recited = sample(&cpu, &model, b"The ")?;
    assert!(recited.starts_with(sentence), "{recited}");
    Ok(())
}

#[test]
fn a_text_with_too_little_to_hold_out_is_refused() {
    let error = train(&Cpu::new(), &[b'a'; 649], 1).err().unwrap();
    assert_eq!(error.to_string(), "the text has 649 bytes, but needs at least 650");
}
