//! Format 2, the current one: the types of format 1 that it keeps, and its own.

use serde::{Deserialize, Serialize};

pub use super::v1::{
    Blocks, ContainerOrigin, Fault, Fidelity, Figures, Hour, Kind, Lapsed, Lineage, ObjectHead, Operation, RuleIds,
    Set, Stamp,
};

pub const VERSION: u32 = 2;

/// Times are microseconds since 1970, and hours are hours since then.
pub const TABLES: &str = "
    CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE positions (source TEXT PRIMARY KEY, mark TEXT NOT NULL);
    -- A rule's logic, under the small number by which the other tables name it.
    CREATE TABLE rules (id INTEGER PRIMARY KEY, logic TEXT NOT NULL, used INTEGER NOT NULL);
    -- The first message of each rule.
    CREATE TABLE samples (rule INTEGER PRIMARY KEY, message TEXT NOT NULL);
    -- The stretches of the log that a list of rules has judged.
    CREATE TABLE spans (id INTEGER PRIMARY KEY, first INTEGER NOT NULL, last INTEGER NOT NULL, rules BLOB NOT NULL);
    CREATE TABLE hours (hour INTEGER PRIMARY KEY, summary BLOB NOT NULL);
    CREATE TABLE counts (hour INTEGER, namespace TEXT, figures BLOB NOT NULL, PRIMARY KEY (hour, namespace));
    CREATE TABLE hits (hour INTEGER, exception TEXT, requests INTEGER NOT NULL, PRIMARY KEY (hour, exception));
    CREATE TABLE gaps (time INTEGER NOT NULL, cause TEXT NOT NULL, UNIQUE (time, cause));
    -- Between two events of a source that `run` follows.
    CREATE TABLE silences (last INTEGER, source TEXT, first INTEGER NOT NULL, PRIMARY KEY (last, source)) WITHOUT ROWID;
    -- The identities of the latest events.
    CREATE TABLE repeats (id INTEGER PRIMARY KEY, first INTEGER NOT NULL, identities BLOB NOT NULL);
    -- History. `turn` is the order of writes; `live` is 0 for gone, 1 for there, 2 for not known. `uncounted` bytes of
    -- this version do not count toward history's bound.
    CREATE TABLE objects (key TEXT PRIMARY KEY, turn INTEGER NOT NULL, time INTEGER NOT NULL, live INTEGER NOT NULL, record BLOB,
        uncounted INTEGER NOT NULL DEFAULT 0);
    CREATE INDEX unsure ON objects (key) WHERE live = 2;
    -- The live objects that a rule applies to, and the rules that each fails.
    CREATE TABLE standing (key TEXT PRIMARY KEY, workload TEXT NOT NULL, failing BLOB NOT NULL) WITHOUT ROWID;
    -- What the rules say of the next writes of those objects.
    CREATE TABLE outlooks (workload TEXT, key TEXT, outlook BLOB NOT NULL, PRIMARY KEY (workload, key)) WITHOUT ROWID;
    CREATE TRIGGER forget_outlook AFTER DELETE ON standing
        BEGIN DELETE FROM outlooks WHERE workload = old.workload AND key = old.key; END;
    -- `kept` has a bit for each slot that has a row in `requests`.
    CREATE TABLE workloads (id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, seen INTEGER NOT NULL, troubled INTEGER NOT NULL,
        kept INTEGER NOT NULL, state BLOB NOT NULL);
    -- Apart from the workloads, which every sweep writes anew. `id` is four times the workload's, plus the slot's place.
    CREATE TABLE requests (id INTEGER PRIMARY KEY, made_up INTEGER NOT NULL, request BLOB NOT NULL);
    CREATE TRIGGER forget_requests AFTER DELETE ON workloads
        BEGIN DELETE FROM requests WHERE id BETWEEN 4 * old.id AND 4 * old.id + 3; END;
    -- What image registries have sent, by repository, endpoint and tag or digest. `body` is null after a 404.
    CREATE TABLE fetched (key TEXT PRIMARY KEY, time INTEGER NOT NULL, body BLOB);
    -- What each route of notices has been told.
    CREATE TABLE told (route TEXT, subject TEXT, facts BLOB NOT NULL, PRIMARY KEY (route, subject)) WITHOUT ROWID;
";

/// `told.facts`, in postcard: sorted hashes.
pub type ToldFacts = Vec<u64>;

/// An item of `identity` in `meta`: when something that a cluster has only once was seen with a uid, which is hashed.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Sighting {
    pub name: String,
    pub uid: u64,
    pub first: i64,
    pub last: i64,
}

/// `workloads.state`, in postcard.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Workload<'a> {
    #[serde(borrow)]
    pub owner: Option<&'a str>,
    /// Its own object, its newest Pod, what stands between them, and a request that left no object.
    pub slots: [Option<Slot<'a>>; 4],
    pub blocks: Vec<Blocks<'a>>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Slot<'a> {
    pub kind: &'a str,
    pub name: &'a str,
    pub born: i64,
    pub sent: Option<(&'a str, i64)>,
    /// By time, the rules that it passes and that would refuse none of its writes.
    pub passed: Vec<(i64, RuleIds)>,
    /// Of the other rules.
    pub statuses: Vec<Status<'a>>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Status<'a> {
    pub rule: u32,
    pub time: i64,
    #[serde(borrow)]
    pub state: State<'a>,
    /// From the lowest bit up: edit, next Pod, scale, recreate, another request.
    pub breaks_on: u8,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum State<'a> {
    Clear,
    Pass,
    Excepted(&'a str),
    Unknown(&'a str),
    Error(&'a str),
    Fail {
        /// Its message lacks its first `shared` bytes, which are those of the rule's row in `samples`.
        fault: Fault<'a>,
        shared: usize,
        /// The other failing containers, each with its path.
        others: Vec<(&'a str, ContainerOrigin, Option<&'a str>)>,
        written_by: Vec<&'a str>,
    },
}

/// `outlooks.outlook`, in postcard.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Outlook<'a> {
    pub failing: RuleIds,
    #[serde(borrow)]
    pub sent: Option<(&'a str, i64)>,
    /// As in a [`Slot`].
    pub passed: RuleIds,
    /// Each is another rule, its state, and the writes that break as in a [`Status`].
    pub statuses: Vec<(u32, State<'a>, u8)>,
    /// What the candidates' mutations do: each is a rule, a kind of effect by its name, and its text.
    pub effects: Vec<(u32, &'a str, &'a str)>,
}

/// The start of `objects.record`, in postcard. Three documents follow: the object, the UserInfo of its last writer, and
/// what is injected into its Pods. Each is a byte, and if that is 1 the bytes of `Doc::pack`.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Object<'a> {
    pub head: ObjectHead,
    /// Each is a field and its author.
    #[serde(borrow)]
    pub authors: Vec<(&'a str, &'a str)>,
}

/// The start of `requests.request`, in postcard. Three documents follow as after an [`Object`]: the user, the object and
/// the old object.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct RequestHead {
    pub operation: Operation,
    pub kind: Kind,
    pub version: String,
    /// Group, version and kind.
    pub body_kind: Option<[String; 3]>,
    pub subresource: String,
    pub namespace: String,
    pub name: Option<String>,
    pub dry_run: Option<bool>,
    pub doubt: Option<String>,
    /// When it was sent, and the HTTP status; `None` for an object in a sweep.
    pub sent: Option<(i64, u16)>,
    pub made_up: bool,
}

/// `kinds` in `meta`.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Notes {
    pub learned: Vec<Kind>,
    pub guessed: Vec<Kind>,
    pub coverage: Vec<KindCoverage>,
    /// Each with the length of the silence that it is, or else the largest number.
    pub losses: Vec<(i64, Loss)>,
    pub logs_events: bool,
    pub horizon: Option<i64>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct KindCoverage {
    pub kind: Kind,
    /// The version that its objects came in, and when they were listed.
    pub snapshot: Option<(String, i64)>,
    pub missed: Option<Loss>,
    pub dropped: Option<Loss>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Loss {
    pub time: i64,
    pub cause: String,
}

/// `access` in `meta`.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Access {
    /// `run` wrote it, and not `replay`.
    pub follows: bool,
    /// `None` without a cluster.
    pub failures: Option<Vec<(String, String)>>,
}

/// An item of `sources` in `meta`.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub key: String,
    pub name: String,
    pub newest: Option<i64>,
    pub error: Option<String>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct KyvernoVersion {
    pub version: String,
    pub origin: String,
}

/// `manifest` in `meta`.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub cluster: String,
    pub kyverno: Option<KyvernoVersion>,
    pub filters: Option<String>,
    pub exception_namespace: Option<String>,
    pub lapsed: Lapsed,
    pub snapshot: bool,
    pub rules: Vec<Rule>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NeededKinds {
    pub kinds: Vec<Kind>,
    pub matches_pods: bool,
    pub unknown: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unwatchable: Option<String>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    pub logic: String,
    pub basis: String,
    pub swept_until: Option<i64>,
    pub set: Set,
    pub kind: String,
    pub policy: String,
    pub rule: String,
    pub severity: Option<String>,
    pub enforced: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub obstacles: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub probe: bool,
    pub needs: NeededKinds,
    pub created: Option<i64>,
}
