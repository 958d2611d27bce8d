//! The texts and labels of a CSV file.

use anyhow::{Context, Result, ensure};
use encoding_rs::Encoding;
use std::collections::BTreeSet;
use std::path::PathBuf;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// A table whose first row names its columns, with commas, semicolons or tabs between them
    pub csv: PathBuf,
    /// The column of texts
    #[arg(long, value_name = "COLUMN", default_value = "text")]
    text: String,
    /// The column of labels
    #[arg(long, value_name = "COLUMN", default_value = "label")]
    label: String,
    /// The file's encoding, unless it starts with a byte order mark
    #[arg(long, default_value = "utf-8", value_parser = |name: &str| Encoding::for_label(name.as_bytes()).ok_or("unknown encoding"))]
    encoding: &'static Encoding,
}

#[derive(Debug, PartialEq)]
pub struct Table {
    pub texts: Vec<String>,
    /// Positions among `classes`, which are sorted.
    pub labels: Vec<u32>,
    pub classes: Vec<String>,
}

impl Options {
    pub fn read(&self) -> Result<Table> {
        self.parse().with_context(|| format!("cannot read {}", self.csv.display()))
    }

    fn parse(&self) -> Result<Table> {
        let bytes = std::fs::read(&self.csv)?;
        let (text, encoding, is_malformed) = self.encoding.decode(&bytes);
        ensure!(!is_malformed, "it is not {}; name its encoding, as in `--encoding windows-1252`", encoding.name());
        let reader = |delimiter: u8| {
            csv::ReaderBuilder::new()
                .delimiter(delimiter)
                .flexible(true)
                .trim(csv::Trim::All)
                .from_reader(text.as_bytes())
        };
        let columns = |delimiter: &u8| reader(*delimiter).headers().map_or(0, csv::StringRecord::len);
        let mut reader = reader(b"\t;,".iter().copied().max_by_key(columns).unwrap_or(b','));
        let header = reader.headers()?.clone();
        let [text_column, label_column] = [&self.text, &self.label].map(|name| {
            header.iter().position(|own| own.eq_ignore_ascii_case(name)).with_context(|| {
                let names = Vec::from_iter(&header);
                format!("it has no column {name:?}, only {names:?}; see `--text` and `--label`")
            })
        });
        let (text_column, label_column) = (text_column?, label_column?);
        let (mut texts, mut names) = (Vec::new(), Vec::new());
        for record in reader.records() {
            let record = record?;
            // Spreadsheets leave such rows at the end.
            if record.iter().all(str::is_empty) {
                continue;
            }
            let (line, fields) = (record.position().map_or(0, csv::Position::line), record.len());
            ensure!(
                fields == header.len(),
                "line {line} has {fields} fields, but the first row names {}",
                header.len()
            );
            ensure!(!record[label_column].is_empty(), "line {line} has no label");
            texts.push(record[text_column].to_string());
            names.push(record[label_column].to_string());
        }
        let classes: Vec<String> = BTreeSet::from_iter(&names).into_iter().cloned().collect();
        let labels = names.iter().map(|name| classes.partition_point(|class| class < name) as u32).collect();
        Ok(Table { texts, labels, classes })
    }
}
