//! The manual against the definitions, and against the list of its pages that are doctests.

use quote::ToTokens;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use syn::spanned::Spanned;
use syn::{Attribute, Expr, FnArg, ImplItem, Item, Signature, Visibility};

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

fn read(path: &str) -> String {
    fs::read_to_string(in_repository(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}

fn files(folder: &str, extension: &str) -> Vec<String> {
    let names =
        fs::read_dir(in_repository(folder)).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.ends_with(extension)).map(|name| format!("{folder}/{name}")).collect()
}

fn pages() -> Vec<String> {
    [files("docs", ".md"), vec!["README.md".into()]].concat()
}

/// `name`, or `name = default`. The user writes a const parameter's name in lower case.
fn parameter(name: &impl ToTokens, default: Option<Expr>) -> String {
    let name = name.to_token_stream().to_string().to_lowercase();
    let Some(default) = default.and_then(|default| default.span().source_text()) else { return name };
    let is_a_parameter = default.chars().all(|letter| letter.is_ascii_uppercase() || letter == '_');
    format!("{name} = {}", if is_a_parameter { default.to_lowercase() } else { default })
}

fn default_among(attributes: &[Attribute]) -> Option<Expr> {
    attributes.iter().find(|attribute| attribute.path().is_ident("default")).map(|found| found.parse_args().unwrap())
}

fn joined(parameters: impl Iterator<Item = String>) -> String {
    parameters.collect::<Vec<_>>().join(", ")
}

fn function(signature: &Signature) -> String {
    let parameters = signature.inputs.iter().filter_map(|input| match input {
        FnArg::Typed(typed) => Some(parameter(&typed.pat, default_among(&typed.attrs))),
        FnArg::Receiver(_) => None,
    });
    format!("{}({})", signature.ident, joined(parameters))
}

fn is_optimizer(item: &syn::ItemStruct) -> bool {
    item.attrs.iter().any(|attribute| attribute.path().is_ident("optimizer"))
}

fn structure(item: &syn::ItemStruct) -> String {
    if is_optimizer(item) {
        let settings = item.fields.iter().filter(|field| matches!(field.vis, Visibility::Public(_)));
        let settings = settings.map(|field| parameter(&field.ident, default_among(&field.attrs)));
        return format!("{} {{ {} }}", item.ident, joined(settings));
    }
    let default = |own: &syn::ConstParam| own.default.clone().map(|(_, default)| default);
    match joined(item.generics.const_params().map(|own| parameter(&own.ident, default(own)))) {
        parameters if parameters.is_empty() => item.ident.to_string(),
        parameters => format!("{}![{parameters}]", item.ident),
    }
}

fn name_in(signature: &str) -> &str {
    signature.split(['(', '!', ' ']).next().unwrap_or(signature)
}

/// All that a model can name, by name. A layer's `forward` counts if it takes more than an input.
fn definitions() -> BTreeMap<String, String> {
    let mut signatures = tensor_frontend::builtin_signatures();
    for path in files("tensor-macros/frontend/library", ".rs") {
        let items = syn::parse_file(&read(&path)).unwrap().items;
        for (position, item) in items.iter().enumerate() {
            match item {
                Item::Fn(own) if matches!(own.vis, Visibility::Public(_)) => signatures.push(function(&own.sig)),
                Item::Struct(own) if matches!(own.vis, Visibility::Public(_)) => {
                    signatures.push(structure(own));
                    let Item::Impl(block) = &items[position + 1] else { panic!("an `impl` follows {}", own.ident) };
                    let methods = block.items.iter().filter_map(|member| match member {
                        ImplItem::Fn(method) if !is_optimizer(own) => Some(function(&method.sig)),
                        _ => None,
                    });
                    let notable = methods.filter(|method| method != "forward(input)");
                    signatures.extend(notable.map(|method| format!("{}::{method}", own.ident)));
                }
                _ => {}
            }
        }
    }
    // A function of the library hides a builtin of its name.
    signatures.into_iter().map(|signature| (name_in(&signature).into(), signature)).collect()
}

/// The signatures are the code in each table's first column, up to the page's section on differences.
/// `INSTA_UPDATE=always` rewrites them, and puts new ones in a row that is then to be moved.
#[test]
fn the_operations_page_has_every_definition_as_it_is() {
    const PAGE: &str = "docs/operations.md";
    let (page, mut unlisted) = (read(PAGE), definitions());
    let (tables, rest) = page.split_at(page.find("\n## Differences").expect("the page has that section"));
    let mut wanted = String::new();
    for line in tables.lines() {
        let Some((cell, note)) = line.strip_prefix("| `").and_then(|row| row.split_once("` |")) else {
            wanted += &format!("{line}\n");
            continue;
        };
        let signatures: Vec<String> =
            cell.split("`, `").filter_map(|listed| unlisted.remove(name_in(listed))).collect();
        if !signatures.is_empty() {
            wanted += &format!("| `{}` |{note}\n", signatures.join("`, `"));
        }
    }
    wanted.extend(unlisted.values().map(|signature| format!("| `{signature}` | |\n")));
    if std::env::var("INSTA_UPDATE").is_ok_and(|update| update == "always") {
        return fs::write(in_repository(PAGE), wanted + rest).unwrap();
    }
    let only_in = |own: &str, other: &str| -> Vec<String> {
        own.lines().filter(|line| !other.lines().any(|known| known == *line)).map(String::from).collect()
    };
    assert!(tables == wanted, "{PAGE} has {:#?}, and needs {:#?}", only_in(tables, &wanted), only_in(&wanted, tables));
}

#[test]
fn every_rust_block_is_a_doctest() {
    let doctests = read("tests/src/lib.rs");
    for page in pages() {
        let line = format!("#[doc = include_str!(\"../../{page}\")]");
        assert!(doctests.lines().any(|own| own.trim() == line), "tests/src/lib.rs lacks {line}");
        let text = read(&page);
        for opening in text.lines().filter_map(|line| line.trim_start().strip_prefix("```")).step_by(2) {
            let is_compiled = ["rust", "rust,no_run"].contains(&opening) || opening.starts_with("rust,compile_fail,E");
            let is_not_rust = ["cuda", "python", "sh", "text", "toml"].contains(&opening);
            assert!(is_compiled || is_not_rust, "{page} has a block marked {opening:?}, which no test compiles");
        }
    }
}

/// As GitHub makes it.
fn anchor(heading: &str) -> String {
    let plain = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    plain.chars().filter(|letter| letter.is_alphanumeric() || "-_".contains(*letter)).collect()
}

#[test]
fn every_link_leads_somewhere() {
    let mut broken = Vec::new();
    for page in pages() {
        let text = read(&page);
        // Code is between backticks, of which a fence has three.
        let prose: String = text.split('`').step_by(2).collect();
        for link in prose.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0)) {
            let (path, section) = link.split_once('#').unwrap_or((link, ""));
            let target = if path.is_empty() { in_repository(&page) } else { in_repository(&page).with_file_name(path) };
            let has_section = |text: String| text.lines().any(|line| line.starts_with('#') && anchor(line) == section);
            let is_there =
                if section.is_empty() { target.exists() } else { fs::read_to_string(target).is_ok_and(has_section) };
            broken.extend((!is_there && !link.starts_with("https://")).then(|| format!("{page}: {link}")));
        }
    }
    assert_eq!(broken, [""; 0]);
}
