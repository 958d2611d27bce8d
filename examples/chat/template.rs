//! From a conversation to its tokens, through the model's own chat template.

use crate::files::Files;
use anyhow::{Context, Error, Result};
use minijinja::{Environment, ErrorKind, context};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokenizers::Tokenizer;
use tokenizers::normalizers::{Replace, Sequence};

/// Inside the spelling of a special token, this noncharacter keeps the tokenizer from seeing that token. The tokenizer
/// then drops it. So a message that mentions `<|im_end|>` does not end there.
const ESCAPE: &str = "\u{FDD0}";

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    #[serde(alias = "developer")]
    System,
    User,
    Assistant,
}

#[derive(Clone, Serialize)]
pub struct Message {
    pub role: Role,
    pub content: String,
}

pub struct Template {
    jinja: Environment<'static>,
    pub tokenizer: Tokenizer,
    /// The tokens that end a reply.
    pub ends: Vec<u32>,
    /// Each special token, and its spelling as text.
    escapes: Vec<(String, String)>,
}

impl Template {
    pub fn load(files: &Files) -> Result<Self> {
        let (settings, mut tokenizer) = (files.json("tokenizer_config.json")?, files.tokenizer()?);
        let source = match settings["chat_template"].as_str() {
            Some(source) if !files.has("chat_template.jinja") => source.into(),
            _ => files.text("chat_template.jinja").context("the model has no chat template")?,
        };
        // These are the settings and names with which `transformers` renders a template.
        let mut jinja = Environment::new();
        jinja.set_trim_blocks(true);
        jinja.set_lstrip_blocks(true);
        jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        jinja.add_function("raise_exception", |message: String| {
            Err::<(), _>(minijinja::Error::new(ErrorKind::InvalidOperation, message))
        });
        let token = |name: &str| settings[name].as_str().or(settings[name]["content"].as_str());
        for name in ["bos_token", "eos_token", "unk_token", "pad_token"] {
            jinja.add_global(name, token(name).unwrap_or_default());
        }
        jinja.add_template_owned("chat", source).context("cannot read the chat template")?;

        let generation =
            files.json(if files.has("generation_config.json") { "generation_config.json" } else { "config.json" })?;
        let listed = generation["eos_token_id"]
            .as_array()
            .map_or(std::slice::from_ref(&generation["eos_token_id"]), Vec::as_slice);
        let mut ends: Vec<u32> = listed.iter().filter_map(Value::as_u64).map(|id| id as u32).collect();
        ends.extend(token("eos_token").and_then(|text| tokenizer.token_to_id(text)));

        let specials = tokenizer.get_added_tokens_decoder().into_values().filter(|token| token.special);
        let escaped = |text: &str| text.chars().map(String::from).collect::<Vec<_>>().join(ESCAPE);
        let escapes = specials.map(|token| (token.content.clone(), escaped(&token.content))).collect();
        let unescape = Replace::new(ESCAPE, "").map_err(Error::from_boxed)?.into();
        let normalizer = Sequence::new([unescape].into_iter().chain(tokenizer.get_normalizer().cloned()).collect());
        tokenizer.with_normalizer(Some(normalizer)).map_err(Error::from_boxed)?;
        tokenizer.with_padding(None).with_truncation(None).map_err(Error::from_boxed)?;
        Ok(Self { jinja, tokenizer, ends, escapes })
    }

    /// The tokens after which the assistant's reply starts.
    pub fn prompt(&self, messages: &[Message]) -> Result<Vec<u32>> {
        let as_text = |Message { role, content }: &Message| {
            let content =
                self.escapes.iter().fold(content.clone(), |text, (token, escaped)| text.replace(token, escaped));
            Message { role: *role, content }
        };
        let messages: Vec<Message> = messages.iter().map(as_text).collect();
        let text = self.jinja.get_template("chat")?.render(context! { messages, add_generation_prompt => true });
        let text = text.context("the model's chat template does not take these messages")?;
        Ok(self.tokenizer.encode_fast(text, false).map_err(Error::from_boxed)?.get_ids().to_vec())
    }
}
