use super::*;
use model::net::{CONFIG, CONTEXT, PIECE, SLOTS};
use serde_json::{Value, json};
use std::ffi::OsStr;
use std::io::BufReader;
use std::net::{SocketAddr, TcpStream};
use std::sync::LazyLock;
use tempfile::TempDir;
use tokio::sync::mpsc::UnboundedReceiver;

#[model]
pub mod sizes {
    pub const CONFIG: &str = r#"{"model_type": "llama", "vocab_size": 32, "hidden_size": 16, "intermediate_size": 16,
        "num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 1}"#;
    pub const CONTEXT: usize = 160;
    pub const SLOTS: usize = 3;
    pub const PIECE: usize = 8;
}

const TEMPLATE: &str = "{% for message in messages %}
{% if message.role == 'system' and not loop.first %}{{ raise_exception('a system message comes first') }}{% endif %}
<{{ message.content.strip() }}{{ eos_token }}{% endfor %}{% if add_generation_prompt %}<{% endif %}";
/// Each letter is a token. The special one takes the place of the last.
const LETTERS: &str = "abcdefghijklmnopqrstuvwxyz <>|é\n";
const END: u32 = 31;

struct Fixture {
    cpu: Cpu,
    model: Llm,
    folder: TempDir,
}

static FIXTURE: LazyLock<Fixture> = LazyLock::new(|| {
    let (cpu, folder) = (Cpu::new(), tempfile::tempdir().unwrap());
    let write = |name: &str, json: Value| std::fs::write(folder.path().join(name), json.to_string()).unwrap();
    let mut vocab: Vec<String> = LETTERS.chars().map(String::from).collect();
    vocab[END as usize] = "<|end|>".into();
    let vocab: serde_json::Map<String, Value> =
        vocab.into_iter().zip(0..).map(|(text, id)| (text, json!(id))).collect();
    let end = json!({ "id": END, "content": "<|end|>", "special": true, "single_word": false, "lstrip": false, "rstrip": false, "normalized": false });
    write(
        "tokenizer.json",
        json!({ "added_tokens": [end], "decoder": { "type": "Fuse" }, "model": { "type": "BPE", "vocab": vocab, "merges": [] } }),
    );
    write("tokenizer_config.json", json!({ "chat_template": TEMPLATE, "eos_token": { "content": "<|end|>" } }));
    write("config.json", serde_json::from_str(CONFIG).unwrap());
    let mut model = Llm::init(&cpu, 3).unwrap();
    // The end scores zero, so a greedy reply never ends by itself.
    let mut head = model.get("lm_head.weight").unwrap();
    head[END as usize * 16..].fill(0.0);
    model.set("lm_head.weight", &head).unwrap();
    Fixture { cpu, model, folder }
});

fn options(arguments: &[&str]) -> Options {
    let arguments = ["chat"].iter().chain(arguments).chain(&["--weights"]).map(OsStr::new);
    Options::parse_from(arguments.chain([FIXTURE.folder.path().as_os_str()]))
}

fn chat(queue: usize) -> Arc<Chat> {
    Arc::new(Chat { template: Template::load(&options(&[]).files).unwrap(), queue: Queue::new(queue) })
}

fn engine(chat: &Chat) -> Engine<'_> {
    Engine::new(&FIXTURE.cpu, &FIXTURE.model, &chat.template).unwrap()
}

fn submit(chat: &Chat, text: &str, arguments: &[&str]) -> UnboundedReceiver<Event> {
    let prompt = chat.template.prompt(&[Message { role: Role::User, content: text.into() }]).unwrap();
    chat.queue.submit(prompt, options(arguments).settings).unwrap()
}

/// The text that has come, and why it ended.
fn drain(events: &mut UnboundedReceiver<Event>) -> (String, Option<&'static str>) {
    let mut text = String::new();
    loop {
        match events.try_recv() {
            Ok(Event::Text(piece)) => text += &piece,
            Ok(Event::End { reason, .. }) => return (text, Some(reason)),
            Ok(Event::Failed(message)) => panic!("{message}"),
            Err(_) => return (text, None),
        }
    }
}

fn alone(text: &str, arguments: &[&str]) -> (String, Option<&'static str>) {
    let chat = chat(1);
    let (mut engine, mut events) = (engine(&chat), submit(&chat, text, arguments));
    while !events.is_closed() {
        engine.step(&chat.queue);
    }
    drain(&mut events)
}

const GREEDY: &[&str] = &["--temperature=0", "--max-tokens=20"];

#[test]
fn a_reply_does_not_depend_on_the_others_or_on_what_the_slots_held() {
    let settings: [&[&str]; 3] = [
        GREEDY,
        &["--seed=1", "--temperature=2", "--top-k=9", "--max-tokens=30"],
        &["--seed=2", "--min-p=0.2", "--repetition-penalty=1.5", "--max-tokens=9"],
    ];
    let texts = (0..12).map(|number| {
        "the rain in spain é".chars().cycle().take(1 + number * 53 % 140).collect::<String>()
            + &LETTERS[number..=number]
    });
    let requests: Vec<_> = texts.zip(settings.into_iter().cycle()).collect();
    let chat = chat(requests.len());
    let (mut engine, mut replies) = (engine(&chat), Vec::new());
    for (text, arguments) in &requests {
        replies.push(submit(&chat, text, arguments));
        (0..3).for_each(|_| engine.step(&chat.queue));
    }
    while replies.iter().any(|events| !events.is_closed()) {
        engine.step(&chat.queue);
    }
    for ((text, arguments), events) in requests.iter().zip(&mut replies) {
        assert_eq!(drain(events), alone(text, arguments), "{text}");
    }
    assert_ne!(alone("rain", &["--seed=1", "--temperature=9"]), alone("rain", &["--seed=2", "--temperature=9"]));
}

#[test]
fn a_reply_flows_while_a_long_prompt_is_read() {
    let chat = chat(1);
    let (mut engine, mut running) = (engine(&chat), submit(&chat, "a", GREEDY));
    engine.step(&chat.queue);
    let mut reading = submit(&chat, &"b".repeat(5 * PIECE), GREEDY);
    for _ in 0..5 {
        drain(&mut running);
        engine.step(&chat.queue);
        assert_eq!([&mut running, &mut reading].map(|events| drain(events).0.chars().count()), [1, 0]);
    }
    engine.step(&chat.queue);
    assert_eq!(drain(&mut reading).0.chars().count(), 1);

    // The same prompt is now in a slot, and is copied from there.
    let mut again = submit(&chat, &"b".repeat(5 * PIECE), GREEDY);
    engine.step(&chat.queue);
    assert_eq!(drain(&mut again).0.chars().count(), 1);
}

#[test]
fn a_client_that_leaves_frees_its_slot_or_its_place_in_the_queue() {
    let (chat, mut running) = (chat(1), Vec::new());
    let mut engine = engine(&chat);
    for _ in 0..SLOTS {
        running.push(submit(&chat, "a", GREEDY));
        engine.step(&chat.queue);
    }
    let waiting = submit(&chat, "b", GREEDY);
    let refusal = chat.queue.submit(vec![0], options(&[]).settings).unwrap_err();
    assert_eq!(
        (refusal.status.as_u16(), &*refusal.message),
        (503, "the queue is full, with 1 waiting; try again soon")
    );
    drop(waiting);
    let mut waiting = submit(&chat, "c", GREEDY);
    engine.step(&chat.queue);
    assert!(waiting.is_empty());
    running.pop();
    engine.step(&chat.queue);
    assert!(!waiting.is_empty() && drain(&mut waiting).1.is_none());
}

#[test]
fn a_reply_ends_at_its_limit_at_the_end_of_the_context_or_before_a_stop_text() {
    let (text, reason) = alone("rain", GREEDY);
    assert_eq!((text.chars().count(), reason), (20, Some("length")));
    // The template adds three tokens.
    assert_eq!(alone(&"a".repeat(CONTEXT - 5), GREEDY).0.chars().count(), 2);
    let stop: String = text.chars().skip(7).take(3).collect();
    let stopped = alone("rain", &[GREEDY, &[&format!("--stop={stop}")]].concat());
    assert_eq!(stopped, (text[..text.find(&stop).unwrap()].into(), Some("stop")));
    // Text that only looked like the start of a stop text is not lost.
    assert_eq!(alone("rain", &[GREEDY, &[&format!("--stop={text}!")]].concat()).0, text);
    assert_eq!(alone("rain", &["--seed=1", "--temperature=100", "--top-p=1"]).1, Some("stop"));
}

#[test]
fn a_special_token_in_a_message_stays_text() -> Result<()> {
    let chat = chat(1);
    let prompt = chat.template.prompt(&[Message { role: Role::User, content: " a<|end|> ".into() }])?;
    assert_eq!(prompt, [27, 0, 27, 29, 4, 13, 3, 29, 28, END, 27]);
    Ok(())
}

#[test]
fn the_terminal_answers_each_line_and_remembers_the_last() -> Result<()> {
    let (chat, mut out) = (chat(1), Vec::new());
    converse(&options(GREEDY), engine(&chat), &chat, ("rain\r\n\nrain".as_bytes(), false), &mut out)?;
    let replies: Vec<_> = out.lines().collect::<Result<_, _>>()?;
    assert_eq!((replies.len(), &replies[0]), (2, &alone("rain", GREEDY).0));
    assert_ne!(replies[0], replies[1]);
    Ok(())
}

#[test]
fn weights_of_another_model_are_refused() -> Result<()> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("config.json"), CONFIG.replace("llama", "qwen2"))?;
    let options = Options::parse_from([OsStr::new("chat"), OsStr::new("--weights"), folder.path().as_os_str()]);
    let message = options.files.weights().unwrap_err().to_string();
    assert!(
        message.starts_with(r#"the model's `model_type` is "qwen2", but this program was built for "llama""#),
        "{message}"
    );
    Ok(())
}

static SERVER: LazyLock<SocketAddr> = LazyLock::new(|| {
    let (listener, chat) = (http::listen(0).unwrap(), chat(64));
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || serve(listener, engine(&chat), &chat));
    address
});

fn post(path: &str, body: &Value) -> (u16, String) {
    let response = minreq::post(format!("http://{}{path}", *SERVER)).with_body(body.to_string()).send().unwrap();
    (response.status_code, response.as_str().unwrap().into())
}

fn request(settings: Value) -> Value {
    let mut body = json!({ "messages": [{ "role": "user", "content": "rain" }], "temperature": 0, "max_tokens": 20 });
    body.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    body
}

#[test]
fn a_completion_comes_whole_or_streamed() -> Result<()> {
    let (expected, usage) =
        (alone("rain", GREEDY).0, json!({ "prompt_tokens": 7, "completion_tokens": 20, "total_tokens": 27 }));
    let parts = json!({ "messages": [{ "role": "user", "content": [{ "type": "text", "text": "rain" }] }], "n": 1, "tools": null });
    let whole: Value = serde_json::from_str(&post("/v1/chat/completions", &request(parts)).1)?;
    let choice =
        json!({ "index": 0, "message": { "role": "assistant", "content": expected }, "finish_reason": "length" });
    assert_eq!((&whole["choices"][0], &whole["usage"]), (&choice, &usage));

    let (_, stream) =
        post("/v1/chat/completions", &request(json!({ "stream": true, "stream_options": { "include_usage": true } })));
    let chunks = stream.strip_suffix("\n\ndata: [DONE]\n\n").unwrap().split("\n\n");
    let chunks =
        chunks.map(|chunk| serde_json::from_str(&chunk["data: ".len()..])).collect::<Result<Vec<Value>, _>>()?;
    assert_eq!(
        chunks.iter().filter_map(|chunk| chunk["choices"][0]["delta"]["content"].as_str()).collect::<String>(),
        expected
    );
    assert_eq!((&chunks[21]["choices"][0]["finish_reason"], &chunks[22]["usage"]), (&json!("length"), &usage));
    Ok(())
}

#[test]
fn a_closed_connection_withdraws_its_request() -> Result<()> {
    // This test takes the engine's place.
    let (listener, chat) = (http::listen(0)?, chat(1));
    let (address, router) = (listener.local_addr()?, api::router(Arc::clone(&chat)));
    std::thread::spawn(move || http::run(listener, &router));
    for stream in [true, false] {
        let (mut client, body) = (TcpStream::connect(address)?, request(json!({ "stream": stream })).to_string());
        write!(client, "POST /v1/chat/completions HTTP/1.1\r\nContent-Length: {}\r\n\r\n{body}", body.len())?;
        chat.queue.wait();
        let request = chat.queue.take().unwrap();
        if stream {
            BufReader::new(&client).read_line(&mut String::new())?;
        }
        drop(client);
        tokio::runtime::Builder::new_current_thread().enable_time().build()?.block_on(async {
            tokio::time::timeout(std::time::Duration::from_secs(60), request.events.closed()).await
        })?;
    }
    Ok(())
}

#[test]
fn a_bad_request_is_told_why() {
    let user = |content: Value| json!({ "messages": [{ "role": "user", "content": content }] });
    let late_system = json!({ "messages": [{ "role": "user", "content": "a" }, { "role": "system", "content": "b" }] });
    for (settings, cause) in [
        (json!({ "messages": [] }), "there are no messages"),
        (json!({ "messages": [{ "role": "tool", "content": "a" }] }), "unknown variant `tool`"),
        (user(json!([{ "type": "image_url" }])), "expected a string, or a list of texts"),
        (user("a".repeat(CONTEXT).into()), "the conversation has 163 tokens, but a reply needs it to have 1 to 159"),
        (late_system, "a system message comes first"),
        (json!({ "top_p": 1.5 }), "`top_p` is 1.5, but must be from 0 to 1"),
        (json!({ "max_tokens": 0 }), "`max_tokens` must be at least 1"),
        (json!({ "n": 2 }), "does not support `n`"),
        (json!({ "stop": [""] }), "`stop` has at most 16 texts"),
    ] {
        let (status, body) = post("/v1/chat/completions", &request(settings));
        assert!(status == 400 && body.contains(cause) && body.contains("invalid_request_error"), "{status}: {body}");
    }
    assert_eq!([post("/v1/embeddings", &json!({})).0, post("/v1/models", &json!({})).0], [404, 405]);
}
