use super::*;
use std::fs;

#[model]
pub mod sizes {
    use tensor_models::distilbert::SequenceClassifier;

    pub const MAX_CLASSES: usize = 4;

    type Classifier = SequenceClassifier![MAX_CLASSES, rank = 2, vocab = 8, width = 16, heads = 2, layers = 1];
}

const TOKENIZER: &str = r#"{"pre_tokenizer": {"type": "Whitespace"},
    "model": {"type": "WordLevel", "unk_token": "?", "vocab": {"pad": 0, "?": 1, "good": 2, "bad": 3, "film": 4}}}"#;

fn options(folder: &Path, table: &[u8], more: &[&str]) -> Options {
    let [csv, out, weights] = ["table.csv", "out", ""].map(|name| folder.join(name).display().to_string());
    fs::write(&csv, table).unwrap();
    Options::parse_from([&["lora", &csv, "--out", &out, "--weights", &weights], more].concat())
}

#[test]
fn adapters_learn_a_table_and_a_run_resumes_from_them_alone() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let base = Tuned::init(&Cpu::new(), 1)?;
    base.save(folder.path().join("model.safetensors"))?;
    fs::write(folder.path().join("tokenizer.json"), TOKENIZER)?;
    let row = |number: usize| {
        format!("{}{},{}\n", ["good", "bad"][number % 2], " film".repeat(number % 3), ["yes", "no"][number % 2])
    };
    let table = "text,label\n".to_string() + &(0..400).map(row).collect::<String>();
    let more = ["--lr", "0.02", "--predict", "bad film", "--predict", "good"];
    assert_eq!(run(&options(folder.path(), table.as_bytes(), &more))?, ["no", "yes"]);

    let best = tensor_core::checkpoint::Checkpoint::open(folder.path().join("out/best.safetensors"))?;
    assert_eq!(
        best.keys().filter(|key| key.starts_with("distilbert.")).map(|key| key.contains("lora_")).collect::<Vec<_>>(),
        [true; 4]
    );
    // A rate of zero would teach a new run nothing.
    assert_eq!(run(&options(folder.path(), table.as_bytes(), &[&["--lr", "0"], &more[2..]].concat()))?, ["no", "yes"]);
    let error = run(&options(folder.path(), table.replace("yes", "ja").as_bytes(), &[])).unwrap_err();
    assert!(error.to_string().contains(r#"has a run with the labels ["no", "yes"]"#), "{error}");
    Ok(())
}

#[test]
fn a_table_is_read_as_spreadsheets_save_it() {
    let folder = tempfile::tempdir().unwrap();
    let read = |bytes: &[u8], more: &[&str]| {
        options(folder.path(), bytes, more).table.read().map_err(|error| format!("{error:#}"))
    };
    let text = "\u{feff}id,Label,Text\r\n1,b,\"café, \"\"so\"\"\nso\"\r\n  \r\n2, a ,x\r\n,,\r\n";
    let expected = table::Table {
        texts: vec!["café, \"so\"\nso".into(), "x".into()],
        labels: vec![1, 0],
        classes: vec!["a".into(), "b".into()],
    };
    let wide: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!([text.as_bytes(), &wide].map(|bytes| read(bytes, &[]).unwrap() == expected), [true; 2]);
    let legacy = b"text;label\ncaf\xe9;a\n";
    assert_eq!(read(legacy, &["--encoding", "windows-1252"]).unwrap().texts, ["café"]);
    for (bytes, cause) in [
        (&legacy[..], "it is not UTF-8"),
        (b"body\tlabel\nx\ta\n", r#"it has no column "text", only ["body", "label"]"#),
        (b"text,label\nx,a\ny,\n", "line 3 has no label"),
        (b"text,label\nx,y,a\n", "line 2 has 3 fields"),
    ] {
        let error = read(bytes, &[]).unwrap_err();
        assert!(error.contains("table.csv") && error.contains(cause), "{error}");
    }
}
