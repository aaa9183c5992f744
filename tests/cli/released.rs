//! States that releases wrote. Each folder of `tests/released` holds the ledger that its format's first release made
//! with `replay early.log.gz --policies policies.yaml --state state`, the log that follows, and the least
//! `history.max_bytes` with which that release opens the ledger whole. `every-state.sqlite.gz` is a ledger of that release
//! with each state that a workload can be in, and `every-state.json` its report.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::Value as Json;

use crate::story::with;
use crate::world::{World, columns, in_repository, lines};

fn unpacked(path: &Path) -> Vec<u8> {
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(File::open(path).unwrap()).read_to_end(&mut bytes).unwrap();
    bytes
}

/// Each with its ledger in the folder `released`.
fn releases() -> Vec<World> {
    let unpack = |folder: PathBuf| {
        let world = World::new();
        world.write("released/ledger.sqlite", unpacked(&folder.join("ledger.sqlite.gz")));
        world.write("every-state/ledger.sqlite", unpacked(&folder.join("every-state.sqlite.gz")));
        for name in ["early.log.gz", "late.log.gz", "policies.yaml", "max_bytes", "every-state.json"] {
            world.write(name, fs::read(folder.join(name)).unwrap());
        }
        world
    };
    let folders = fs::read_dir(in_repository("tests/released")).unwrap();
    let worlds: Vec<_> = folders.map(|folder| unpack(folder.unwrap().path())).collect();
    assert!(!worlds.is_empty());
    worlds
}

/// Who stands in the way. A release may differ from today's in which of a workload's faults it names.
const WORKLOAD: [&str; 6] = ["kind", "name", "owner", "requests", "live", "users"];
const FAULT: [&str; 4] = ["message", "path", "container", "containerOrigin"];

/// The counts, and some fields of each blocker.
fn evidence(rules: &Json, blocker: &[&str]) -> Vec<Vec<String>> {
    let counts = ["policy", "evaluated", "wouldBlock", "unknown", "errors", "excepted", "standing", "daily"];
    let of_rule = |rule: &Json| {
        [columns(std::slice::from_ref(rule), &counts), columns(rule["blockers"].as_array().unwrap(), blocker)].concat()
    };
    rules.as_array().unwrap().iter().map(of_rule).collect()
}

#[test]
fn every_state_of_a_workload_is_kept_and_a_leaked_secret_is_not() {
    for world in releases() {
        let released = lines(&world.read("every-state.json")).remove(0);
        let report = world.records("report --state every-state").remove(0);
        let fields = [&WORKLOAD[..], &FAULT].concat();
        assert_eq!(evidence(&report["rules"], &fields), evidence(&released["rules"], &fields));
        let explained = |name: &str| world.ok(&format!("explain shop/Pod/{name} --state every-state")).stdout;
        for state in ["excused by kyverno/waiver", "unknown: ", "error: "] {
            assert!(explained("excused").contains(state), "{state}");
        }
        let leaks = || {
            let files =
                fs::read_dir(world.path("every-state")).unwrap().map(|file| fs::read(file.unwrap().path()).unwrap());
            files.into_iter().any(|bytes| bytes.windows(12).any(|text| text == b"hunter2-leak"))
        };
        assert!(leaks());
        world.ok("replay late.log.gz --policies policies.yaml --state every-state");
        assert!(!leaks());
    }
}

#[test]
fn a_released_state_opens_whole_and_goes_on() {
    for world in releases() {
        let replay = |log: &str, state: &str| {
            world.records(&format!("replay {log}.log.gz --policies policies.yaml --state {state} --results all"))
        };
        let rules = |state: &str| world.records(&format!("report --state {state}"))[0]["rules"].clone();

        replay("early", "today");
        let untouched = fs::read(world.path("released/ledger.sqlite")).unwrap();
        assert_eq!(evidence(&rules("released"), &WORKLOAD), evidence(&rules("today"), &WORKLOAD));
        assert!(fs::read(world.path("released/ledger.sqlite")).unwrap() == untouched, "a report upgrades nothing");
        assert!(columns(rules("released").as_array().unwrap(), &["wouldBlock"]).iter().any(|count| count != "0"));
        let records = replay("late", "released");
        assert_eq!(records, replay("late", "today"));
        assert_ne!(records, replay("late", "empty"), "the later log must rest on the stored history");
        assert_eq!(evidence(&rules("released"), &WORKLOAD), evidence(&rules("today"), &WORKLOAD));
        let verdicts = |state: &str| columns(rules(state).as_array().unwrap(), &["verdict", "reasons", "namespaces"]);
        assert_eq!(verdicts("released"), verdicts("today"));
    }
}

#[test]
fn an_upgraded_state_has_the_tables_indexes_and_triggers_of_a_new_one() {
    const PARTS: &str =
        "SELECT concat_ws(' ', m.type, m.tbl_name, iif(m.sql IS NULL, NULL, m.name), c.name, c.type, c.pk)
                         FROM sqlite_schema m LEFT JOIN pragma_table_info(m.name) c ORDER BY 1";
    for world in releases() {
        let [upgraded, new] = ["released", "new"].map(|state| {
            world.ok(&format!("replay late.log.gz --policies policies.yaml --state {state}"));
            world.select(state, PARTS)
        });
        assert_eq!(upgraded, new);
    }
}

#[test]
fn a_released_history_that_filled_its_bound_loses_nothing() {
    for world in releases() {
        let bound: u64 = world.read("max_bytes").trim().parse().unwrap();
        let late = lines(&String::from_utf8(unpacked(&world.path("late.log.gz"))).unwrap());
        world.write("read.log", format!("{}\n", with(late[0].clone(), "/verb", "get")));
        let evicts = |state: &str, bound: u64| {
            world.write("bound.toml", format!("history.max_bytes = {bound}"));
            let command = format!("replay read.log --policies policies.yaml --config bound.toml --state {state}");
            let ran = world.ok(&command);
            (ran.stdout + &ran.stderr).contains("Evicted:")
        };
        assert_eq!([evicts("released", bound), evicts("released", bound)], [false; 2]);

        world.ok("replay early.log.gz --policies policies.yaml --state today");
        assert!(evicts("today", bound), "a new state counts all of each object");
    }
}
