use super::*;
use http::MAX_BODY_BYTES;
use serde::Deserialize;
use serde_json::{Value, json};
use std::ffi::OsStr;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::PathBuf;
use std::sync::LazyLock;
use std::thread;
use tempfile::TempDir;
use tensor_core::prelude::*;
use tensor_examples::minilm::net::{BATCH, MAX_TOKENS, MiniLm, WIDTH};

static CPU: LazyLock<Cpu> = LazyLock::new(Cpu::new);

/// So long that no request is refused for want of a workspace.
const PATIENT: &str = "600000";
const WORKSPACES: usize = 2;

/// Texts and their tokens. The second is padded in a batch with the first.
const TEXTS: [&str; 2] = ["soup rain soup", "rain"];
const IDS: [u32; 10] = [2, 5, 4, 5, 3, 2, 4, 3, 0, 0];

/// Like the published file, it asks for every text to be cut and padded, which the server must not do.
const TOKENIZER: &str = r#"{
    "truncation": { "max_length": 4, "strategy": "LongestFirst", "stride": 0 },
    "padding": { "strategy": { "Fixed": 300 }, "direction": "Right", "pad_id": 0, "pad_type_id": 0, "pad_token": "[PAD]" },
    "pre_tokenizer": { "type": "Whitespace" },
    "post_processor": { "type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3] },
    "model": {
        "type": "WordLevel",
        "unk_token": "[UNK]",
        "vocab": { "[PAD]": 0, "[UNK]": 1, "[CLS]": 2, "[SEP]": 3, "rain": 4, "soup": 5 }
    }
}"#;

#[test]
fn no_request_is_dropped_while_the_weights_are_swapped() -> Result<()> {
    const LAST_VERSION: u64 = 4;
    let models = [model(0)?, model(1)?];
    let expected = [vectors(&models[0])?, vectors(&models[1])?];
    assert_ne!(expected[0], expected[1]);
    let server = Server::start(&models[1], PATIENT)?;
    let checked_version = || {
        let Answer { version, embeddings } = server.embed(&TEXTS);
        assert!(embeddings == expected[version as usize % 2], "these are not the vectors of version {version}");
        version
    };
    thread::scope(|scope| {
        let reloads = scope.spawn(|| {
            for version in 2..=LAST_VERSION {
                assert_eq!(checked_version(), version - 1);
                models[version as usize % 2].save(server.weights()).unwrap();
                assert_eq!(server.post("/reload", ""), (200, json!({ "version": version })));
            }
        });
        let reloads = Arc::new(reloads);
        for _ in 0..3 * WORKSPACES {
            let reloads = reloads.clone();
            scope.spawn(move || {
                let mut versions = Vec::new();
                while !reloads.is_finished() {
                    versions.push(checked_version());
                }
                assert!(versions.is_sorted(), "{versions:?}");
                assert_eq!(checked_version(), LAST_VERSION);
            });
        }
    });
    Ok(())
}

#[test]
fn a_request_ends_on_the_weights_it_began_with_and_then_they_are_freed() -> Result<()> {
    let (old, new) = (model(0)?, model(1)?);
    let server = Server::start(&old, PATIENT)?;
    new.save(server.weights())?;
    let first = Arc::downgrade(&server.embedder.weights.current());
    let answer = thread::scope(|scope| {
        let all_workspaces = [(); WORKSPACES].map(|()| server.embedder.workspaces.lease());
        let request = scope.spawn(|| server.embed(&TEXTS));
        while first.strong_count() < 2 && !request.is_finished() {
            thread::yield_now();
        }
        assert_eq!(server.post("/reload", ""), (200, json!({ "version": 2 })));
        drop(all_workspaces);
        request.join().unwrap()
    });
    assert_eq!(answer, Answer { version: 1, embeddings: vectors(&old)? });
    assert_eq!(first.strong_count(), 0);
    assert_eq!(server.embed(&TEXTS), Answer { version: 2, embeddings: vectors(&new)? });
    Ok(())
}

#[test]
fn a_bad_file_leaves_the_old_weights() -> Result<()> {
    let mut model = model(0)?;
    let (server, expected) = (Server::start(&model, PATIENT)?, Answer { version: 1, embeddings: vectors(&model)? });
    let check_reload_fails = |cause: &str| {
        let message = server.refusal("/reload", "", 500);
        let parts = ["version 1 stays in use: ", "model.safetensors", cause];
        assert!(parts.iter().all(|part| message.contains(part)), "{message}");
        assert_eq!(server.embed(&TEXTS), expected);
    };
    std::fs::File::options().write(true).open(server.weights())?.set_len(1 << 20)?;
    check_reload_fails("not a whole safetensors file");
    std::fs::remove_file(server.weights())?;
    check_reload_fails("cannot read");
    model.set("embeddings.LayerNorm.bias", &[f32::NAN; WIDTH])?;
    model.save(server.weights())?;
    check_reload_fails("not finite");
    Ok(())
}

#[test]
fn a_vector_that_is_not_finite_is_an_error() -> Result<()> {
    let (mut model, key) = (model(0)?, "embeddings.position_embeddings.weight");
    let mut positions = model.get(key)?;
    positions[4 * WIDTH] = f32::NAN;
    model.set(key, &positions)?;
    let server = Server::start(&model, PATIENT)?;
    let message = server.refusal("/embed", &body(&TEXTS), 500);
    assert_eq!(message, "version 1 of the weights gives values that are not finite");
    Ok(())
}

#[test]
fn a_busy_server_says_so_and_recovers() -> Result<()> {
    let server = Server::start(&model(0)?, "10")?;
    let [one, _other] = [(); WORKSPACES].map(|()| server.embedder.workspaces.lease());
    let response = minreq::post(server.url("/embed")).with_body(body(&TEXTS)).send()?;
    assert_eq!((response.status_code, response.header("retry-after")), (503, Some("1")));
    assert!(response.as_str()?.contains("every workspace stayed in use"), "{}", response.as_str()?);
    drop(one);
    assert_eq!(server.embed(&TEXTS).embeddings.len(), TEXTS.len());
    Ok(())
}

#[test]
fn input_is_taken_up_to_each_limit_and_refused_beyond() -> Result<()> {
    let server = Server::start(&model(0)?, PATIENT)?;

    assert_eq!(server.embed(&["rain"; BATCH]).embeddings.len(), BATCH);
    let message = server.refusal("/embed", &body(&["rain"; BATCH + 1]), 413);
    assert_eq!(message, "there are 17 texts, but the limit is 16");

    // [CLS] and [SEP] count.
    let ending_in = |words: &str| "rain ".repeat(MAX_TOKENS - 3) + words;
    let longest = server.embed(&[&ending_in("rain"), &ending_in("soup")]).embeddings;
    assert_ne!(longest[0], longest[1]);
    let message = server.refusal("/embed", &body(&["rain", &ending_in("soup soup")]), 413);
    assert_eq!(message, "texts[1] has 257 tokens, but the limit is 256");

    let body_of = |size: usize| body(&TEXTS) + &" ".repeat(size - body(&TEXTS).len());
    assert_eq!(server.post("/embed", &body_of(MAX_BODY_BYTES)).0, 200);
    for size in [MAX_BODY_BYTES + 1, 100 * MAX_BODY_BYTES] {
        let message = server.refusal("/embed", &body_of(size), 413);
        assert_eq!(message, format!("the body has {size} bytes, but the limit is 262144"));
    }

    // No header gives the size of a chunked body, which minreq cannot send.
    let (mut stream, mut response) = (TcpStream::connect(server.address)?, String::new());
    let chunks = format!("{MAX_BODY_BYTES:x}\r\n{}\r\n", body_of(MAX_BODY_BYTES)).repeat(2);
    write!(stream, "POST /embed HTTP/1.1\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n{chunks}0\r\n\r\n")?;
    stream.read_to_string(&mut response)?;
    assert!(response.starts_with("HTTP/1.1 413") && response.contains("the body has 524288 bytes"), "{response}");
    Ok(())
}

#[test]
fn a_malformed_request_is_told_why() -> Result<()> {
    let server = Server::start(&model(0)?, PATIENT)?;
    let cases = [
        ("/embed", "rain", 400, r#"the body is not of the form {"texts": ["..."]}: expected value at line 1"#),
        ("/embed", r#"{"text": "rain"}"#, 400, "unknown field `text`, expected `texts`"),
        ("/embed", r#"{"texts": [7]}"#, 400, "invalid type: integer `7`, expected a string"),
        ("/embed", r#"{"texts": []}"#, 400, "there are no texts"),
        ("/reload", r#"{"path": "other.safetensors"}"#, 400, "/reload takes no body"),
        ("/search", "", 404, "there is no /search, only /embed and /reload"),
    ];
    for (path, body, status, cause) in cases {
        let message = server.refusal(path, body, status);
        assert!(message.contains(cause), "{message}");
    }
    let response = minreq::get(server.url("/reload")).send()?;
    assert_eq!((response.status_code, response.header("allow")), (405, Some("POST")));
    assert_eq!(server.embed(&[""]).version, 1);
    Ok(())
}

fn model(seed: u64) -> Result<MiniLm> {
    Ok(MiniLm::init(&*CPU, seed)?)
}

/// The vectors of [`TEXTS`], through none of the server's code.
fn vectors(model: &MiniLm) -> Result<Vec<Vec<f32>>> {
    let (mut ws, mask) = (Workspace::new(&*CPU)?, IDS.map(|id| id != 0));
    let vectors = model.embed(&mut ws, View::from_slice(&IDS, [2, 5])?, View::from_slice(&mask, [2, 5])?)?;
    Ok(vectors.as_slice().chunks(WIDTH).map(Vec::from).collect())
}

fn body(texts: &[&str]) -> String {
    json!({ "texts": texts }).to_string()
}

#[derive(Debug, Deserialize, PartialEq)]
struct Answer {
    version: u64,
    embeddings: Vec<Vec<f32>>,
}

struct Server {
    address: SocketAddr,
    embedder: Arc<Embedder>,
    folder: TempDir,
}

impl Server {
    fn start(model: &MiniLm, wait: &str) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        model.save(folder.path().join("model.safetensors"))?;
        std::fs::write(folder.path().join("tokenizer.json"), TOKENIZER)?;
        let workspaces = WORKSPACES.to_string();
        let arguments = ["serve", "--port", "0", "--workspaces", &workspaces, "--wait", wait, "--weights"];
        let options = Options::parse_from(arguments.map(OsStr::new).into_iter().chain([folder.path().as_os_str()]));
        let (listener, embedder) = open(&options)?;
        let server = Self { address: listener.local_addr()?, embedder: embedder.clone(), folder };
        thread::spawn(|| http::run(listener, &api::router(embedder)).unwrap());
        Ok(server)
    }

    fn weights(&self) -> PathBuf {
        self.folder.path().join("model.safetensors")
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    fn post(&self, path: &str, body: &str) -> (u16, Value) {
        let response = minreq::post(self.url(path)).with_body(body).send().unwrap();
        assert_eq!(response.header("content-type"), Some("application/json"));
        (response.status_code, serde_json::from_slice(response.as_bytes()).unwrap())
    }

    fn embed(&self, texts: &[&str]) -> Answer {
        let (status, answer) = self.post("/embed", &body(texts));
        assert_eq!(status, 200, "{answer}");
        serde_json::from_value(answer).unwrap()
    }

    fn refusal(&self, path: &str, body: &str, expected_status: u16) -> String {
        let (status, answer) = self.post(path, body);
        assert_eq!(status, expected_status, "{answer}");
        answer["error"].as_str().unwrap().into()
    }
}
