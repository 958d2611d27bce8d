//! The texts and labels of a CSV file.

use anyhow::{Context, Result, ensure};
use encoding_rs::Encoding;
use std::collections::BTreeSet;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Options {
    /// A CSV file whose first row names its columns
    pub csv: PathBuf,
    /// The column of texts
    #[arg(long, value_name = "COLUMN", default_value = "text")]
    text: String,
    /// The column of labels
    #[arg(long, value_name = "COLUMN", default_value = "label")]
    label: String,
    /// What stands between two fields
    #[arg(long, value_name = "CHARACTER", default_value = ",")]
    delimiter: char,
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
        ensure!(self.delimiter.is_ascii(), "the delimiter must be an ASCII character");
        let bytes = std::fs::read(&self.csv)?;
        let (text, encoding, is_malformed) = self.encoding.decode(&bytes);
        ensure!(!is_malformed, "it is not {}; name its encoding, as in `--encoding windows-1252`", encoding.name());
        let mut builder = csv::ReaderBuilder::new();
        let mut reader = builder.delimiter(self.delimiter as u8).trim(csv::Trim::All).from_reader(text.as_bytes());
        let header = reader.headers()?.clone();
        let [text_column, label_column] = [&self.text, &self.label].map(|name| {
            header.iter().position(|own| own.eq_ignore_ascii_case(name)).with_context(|| {
                let names = Vec::from_iter(&header);
                format!("it has no column {name:?}, only {names:?}; see `--text`, `--label` and `--delimiter`")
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
            ensure!(
                !record[label_column].is_empty(),
                "line {} has no label",
                record.position().map_or(0, csv::Position::line)
            );
            texts.push(record[text_column].to_string());
            names.push(record[label_column].to_string());
        }
        let classes: Vec<String> = BTreeSet::from_iter(&names).into_iter().cloned().collect();
        let labels = names.iter().map(|name| classes.partition_point(|class| class < name) as u32).collect();
        Ok(Table { texts, labels, classes })
    }
}
