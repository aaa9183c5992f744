//! A folder to run the binary in.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value as Json;

/// With the variables that its commands get.
pub struct World(tempfile::TempDir, pub Vec<(&'static str, String)>);

pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

pub fn in_repository(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

pub fn lines(text: &str) -> Vec<Json> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Some fields of each record, joined by spaces. A field is a JSON pointer without its first slash.
pub fn columns(records: &[Json], fields: &[&str]) -> Vec<String> {
    let cell = |record: &Json, field| match record.pointer(&format!("/{field}")).unwrap() {
        Json::String(text) => text.clone(),
        other => other.to_string(),
    };
    records.iter().map(|record| fields.iter().map(|field| cell(record, field)).collect::<Vec<_>>().join(" ")).collect()
}

/// Waits for a condition; the deadline only keeps a broken test from hanging.
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(90);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

impl World {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap(), Vec::new())
    }

    /// The first column of each row that a query finds in a state.
    pub fn select(&self, state: &str, query: &str) -> Vec<String> {
        let db = rusqlite::Connection::open(self.path(state).join("ledger.sqlite")).unwrap();
        db.prepare(query).unwrap().query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn documents(&self, name: &str, documents: &[Json]) -> &Self {
        self.write(name, documents.iter().map(|document| format!("---\n{document}\n")).collect::<String>())
    }

    pub fn append(&self, name: &str, content: impl AsRef<[u8]>) {
        let mut file = std::fs::OpenOptions::new().create(true).append(true).open(self.path(name)).unwrap();
        file.write_all(content.as_ref()).unwrap();
    }

    /// Its whole lines; empty if it is not there.
    pub fn read(&self, name: &str) -> String {
        let text = std::fs::read_to_string(self.path(name)).unwrap_or_default();
        text[..text.rfind('\n').map_or(0, |at| at + 1)].into()
    }

    /// The arguments are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_foreshadow"));
        command.args(arguments.split_whitespace()).current_dir(self.0.path()).stdin(Stdio::null());
        command.envs(self.1.iter().cloned());
        command
    }

    pub fn run(&self, arguments: &str) -> Ran {
        let output = self.command(arguments).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran { status: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    pub fn ok(&self, arguments: &str) -> Ran {
        let ran = self.run(arguments);
        assert_eq!(ran.status, 0, "{arguments}: {}", ran.stderr);
        ran
    }

    /// What it says when it refuses to run.
    pub fn refused(&self, arguments: &str) -> String {
        let ran = self.run(arguments);
        assert_eq!(ran.status, 2, "{arguments}: {}", ran.stderr);
        ran.stdout + &ran.stderr
    }

    pub fn records(&self, arguments: &str) -> Vec<Json> {
        lines(&self.ok(&format!("{arguments} --format json")).stdout)
    }

    /// Every result of some policies on a log.
    pub fn replay(&self, log: &str, policies: &[Json], flags: &str) -> Vec<Json> {
        self.write("audit.log", log).documents("policies.yaml", policies);
        self.records(&format!("replay audit.log --policies policies.yaml --results all {flags}"))
    }

    /// Starts `run` on a free port of the loopback interface.
    pub fn daemon(&self, flags: &str) -> Daemon {
        self.serve(&format!("run {flags}"))
    }

    pub fn serve(&self, arguments: &str) -> Daemon {
        let mut command = self.command(&format!("{arguments} --listen 127.0.0.1:0"));
        let child =
            command.stdout(Stdio::null()).stderr(std::fs::File::create(self.path("stderr")).unwrap()).spawn().unwrap();
        let mut daemon = Daemon { child, address: String::new() };
        until("the daemon's address", || {
            assert!(daemon.child.try_wait().unwrap().is_none(), "it exited: {}", self.read("stderr"));
            let said = self.read("stderr");
            daemon.address =
                said.split("http://").nth(1).and_then(|rest| rest.split('/').next()).unwrap_or_default().into();
            !daemon.address.is_empty()
        });
        daemon
    }
}

pub struct Daemon {
    child: Child,
    address: String,
}

impl Daemon {
    /// The status and the body.
    pub fn get(&self, path: &str) -> (u16, String) {
        self.get_with(path, "")
    }

    pub fn get_with(&self, path: &str, headers: &str) -> (u16, String) {
        let (mut stream, mut reply) = (TcpStream::connect(&self.address).unwrap(), String::new());
        write!(stream, "GET {path} HTTP/1.0\r\n{headers}\r\n").unwrap();
        stream.read_to_string(&mut reply).unwrap();
        (reply[9..12].parse().unwrap(), reply.split_once("\r\n\r\n").unwrap().1.into())
    }

    /// The sum of the series whose line holds all of some texts; `None` if there is none.
    pub fn metric(&self, name: &str, labels: &[&str]) -> Option<f64> {
        let (page, name) = (self.get("/metrics").1, format!("foreshadow_{name}"));
        let series = page.lines().filter(|line| line.split(['{', ' ']).next() == Some(&name));
        let matching = series.filter(|line| labels.iter().all(|label| line.contains(label)));
        matching.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).reduce(|sum, value: f64| sum + value)
    }

    pub fn signal(&self, name: &str) {
        assert!(
            Command::new("sh").args(["-c", &format!("kill -{name} {}", self.child.id())]).status().unwrap().success()
        );
    }

    pub fn stop(mut self) {
        self.signal("TERM");
        assert_eq!(self.child.wait().unwrap().code(), Some(0));
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
