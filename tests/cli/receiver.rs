//! The audit webhook receiver, as its senders meet it.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, SystemTime};

use serde_json::json;

use crate::story::*;
use crate::world::{Daemon, World, columns, lines, until};

const TOKEN: &str = "authorization: Bearer sesame\r\n";

struct Receiver {
    daemon: Daemon,
    address: String,
}

fn world(more: &str) -> World {
    let world = World::new();
    let config = "policies = ['policies']\nstate = 'state'\nsink.file.path = 'out.jsonl'\n\
        [source.webhook]\nlisten = '127.0.0.1:0'\ntoken_file = 'token'\n";
    world.write("config.toml", format!("{config}{more}")).write("token", "sesame\r\n");
    world.documents("policies/p.yaml", &[pinned()]);
    world
}

impl Receiver {
    fn start(world: &World) -> Self {
        let daemon = world.daemon("--config config.toml");
        let said = world.read("stderr");
        let address = said.split("receiving audit events at ").nth(1).unwrap().lines().next().unwrap().into();
        Self { daemon, address }
    }

    fn send(&self, line: &str, headers: &str, body: impl AsRef<[u8]>) -> u16 {
        let (mut stream, body, mut reply) = (TcpStream::connect(&self.address).unwrap(), body.as_ref(), String::new());
        write!(stream, "{line} HTTP/1.0\r\ncontent-length: {}\r\n{headers}\r\n", body.len()).unwrap();
        stream.write_all(body).unwrap();
        stream.read_to_string(&mut reply).unwrap();
        reply[9..12].parse().unwrap()
    }

    fn post(&self, body: impl AsRef<[u8]>) -> u16 {
        self.send("POST /audit", TOKEN, body)
    }
}

fn bad_pod(story: &mut Story, name: &str) -> String {
    story.create(pod(name, BAD));
    story.take()
}

fn names(world: &World) -> Vec<String> {
    columns(&lines(&world.read("out.jsonl")), &["resource/name"])
}

fn spool(world: &World) -> Vec<std::path::PathBuf> {
    std::fs::read_dir(world.path("state/spool")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn each_kind_of_sender_is_heard_and_the_rest_is_refused() {
    use base64::Engine as _;
    let (world, mut story) = (world("body_bytes = '8KiB'"), Story::new());
    let receiver = Receiver::start(&world);
    story.create(pod("listed", BAD));
    let list = json!({"kind": "EventList", "apiVersion": "audit.k8s.io/v1", "items": story.events.split_off(0)});
    assert_eq!(receiver.send("POST /audit/default?timeout=30s", TOKEN, format!("{list:#}")), 200);
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(bad_pod(&mut story, "zipped").as_bytes()).unwrap();
    assert_eq!(receiver.send("POST /audit", "authorization: Basic OnNlc2FtZQ==\r\n", gzip.finish().unwrap()), 200);
    let data = base64::engine::general_purpose::STANDARD.encode(bad_pod(&mut story, "pushed"));
    let push = json!({"message": {"data": data, "messageId": "1"}, "subscription": "projects/p/subscriptions/s"});
    assert_eq!(receiver.send("POST /audit?token=sesame", "", push.to_string()), 200);
    assert_eq!(receiver.post(r#"{"kind":"EventList","items":[]}"#), 200);

    let stray = bad_pod(&mut story, "stray");
    assert_eq!(receiver.send("POST /audit?token=sesam", "", &stray), 401);
    assert_eq!(receiver.send("POST /audit/other", TOKEN, &stray), 404);
    assert_eq!(receiver.send("GET /audit", TOKEN, ""), 405);
    assert_eq!(receiver.post("hello"), 400);
    until("the records", || names(&world) == ["listed", "zipped", "pushed"]);
    assert_eq!(receiver.daemon.metric("input_gaps_total", &[]), Some(0.0));
    assert_eq!(receiver.post(stray.repeat(100)), 413);
    until("the loss", || receiver.daemon.metric("input_gaps_total", &[]) == Some(1.0));
}

#[test]
fn a_full_spool_is_answered_at_once_and_a_kill_loses_nothing_that_was_taken() {
    let (world, mut story) = (world("spool_bytes = '16KiB'"), Story::new());
    // While the output cannot be written, no checkpoint frees the spool.
    let config = std::fs::read_to_string(world.path("config.toml")).unwrap();
    world.write("config.toml", config.replace("out.jsonl", "/dev/full"));
    let (receiver, mut taken) = (Receiver::start(&world), Vec::new());
    while receiver.post(bad_pod(&mut story, &format!("p{}", taken.len()))) == 200 {
        taken.push(format!("p{}", taken.len()));
        assert!(taken.len() < 100);
    }
    assert_eq!(receiver.post(bad_pod(&mut story, "refused")), 429);
    drop(receiver);

    world.write("config.toml", config);
    let receiver = Receiver::start(&world);
    until("the records", || names(&world) == taken);
    until("room", || receiver.post(bad_pod(&mut story, "later")) == 200);
    until("the spool to shrink", || spool(&world).len() <= 2);
    assert_eq!(receiver.daemon.metric("input_gaps_total", &[]), Some(0.0));
}

#[test]
fn a_long_outage_is_a_loss_and_a_torn_line_is_none() {
    let (world, mut story) = (world(""), Story::new());
    for (name, minutes, gaps) in [("first", 0, 0.0), ("second", 0, 0.0), ("third", 5, 1.0)] {
        for path in if world.path("state").exists() { spool(&world) } else { Vec::new() } {
            let mut file = std::fs::OpenOptions::new().append(true).open(path).unwrap();
            file.write_all(br#"{"kind":"Event","auditID":"torn"#).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(60 * minutes)).unwrap();
        }
        let receiver = Receiver::start(&world);
        assert_eq!(receiver.post(bad_pod(&mut story, name)), 200);
        // By name, since the sweep at each start writes records of the earlier Pods.
        until("its record", || names(&world).iter().any(|it| it == name));
        assert_eq!(receiver.daemon.metric("input_gaps_total", &[]), Some(gaps));
        assert_eq!(receiver.daemon.metric("events_total", &["malformed"]).unwrap_or(0.0), 0.0);
        receiver.daemon.stop();
    }
}

#[test]
fn no_secret_value_reaches_the_spool() {
    let (world, mut story) = (world(""), Story::new());
    let receiver = Receiver::start(&world);
    let secret = story.create(with(object("Secret", "shop", "db"), "/data/password", "aHVudGVyMg=="));
    story.read(&secret);
    story.events[1]["responseObject"] = secret;
    let log = story.take();
    assert_eq!(receiver.post(format!("{log}{}\n", &log[..log.find("aHVudGVyMg").unwrap() + 12])), 200);
    let text: String = spool(&world).iter().map(|path| std::fs::read_to_string(path).unwrap()).collect();
    assert!(text.contains("password") && !text.contains("aHVudGVyMg"), "{text}");
}

#[test]
fn a_silent_sender_is_cut_off_and_holds_nobody_up() {
    let world = world("");
    let receiver = Receiver::start(&world);
    let mut silent = TcpStream::connect(&receiver.address).unwrap();
    silent.write_all(b"POST /audit HTTP/1.1\r\n").unwrap();
    assert_eq!(receiver.post(bad_pod(&mut Story::new(), "a")), 200);
    silent.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
    silent.read_to_end(&mut Vec::new()).unwrap();
}

#[test]
fn it_does_not_start_open_to_the_network_or_without_a_state() {
    let world = world("");
    let config = std::fs::read_to_string(world.path("config.toml")).unwrap();
    for (changed, cause) in [
        (config.replace("127.0.0.1", "192.0.2.1"), "needs `tls`"),
        (config.replace("state = 'state'\n", ""), "set `state`"),
        (format!("{config}tls.cert = 'token'"), "both `cert` and `key`"),
        (format!("{config}tls = {{ cert = 'token', key = 'token' }}"), "token holds no unencrypted private key"),
    ] {
        let said = world.write("config.toml", changed).refused("run --config config.toml --listen 127.0.0.1:0");
        assert!(said.contains(cause) && !said.contains("sesame"), "{said}");
    }
}

#[test]
fn one_address_for_metrics_and_events_is_named_as_the_cause() {
    let world = world("");
    world.write("config.toml", world.read("config.toml").replace("127.0.0.1:0", "127.0.0.1:9732"));
    let said = world.refused("run --config config.toml --listen 127.0.0.1:9732");
    assert!(said.contains("`listen` and `source.webhook.listen` are both 127.0.0.1:9732"), "{said}");
}
