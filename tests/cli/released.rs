//! States that releases wrote. Each folder of `tests/released` holds the ledger that its format's first release made
//! with `replay early.log.gz --policies policies.yaml --state state`, and the log that follows.

use std::fs::{self, File};
use std::io::Read;

use crate::world::{World, columns, in_repository};

#[test]
fn a_released_state_opens_whole_and_goes_on() {
    let folders: Vec<_> = fs::read_dir(in_repository("tests/released")).unwrap().map(|it| it.unwrap().path()).collect();
    assert!(!folders.is_empty());
    for folder in folders {
        let (world, mut ledger) = (World::new(), Vec::new());
        let packed = File::open(folder.join("ledger.sqlite.gz")).unwrap();
        flate2::read::GzDecoder::new(packed).read_to_end(&mut ledger).unwrap();
        world.write("released/ledger.sqlite", ledger);
        for name in ["early.log.gz", "late.log.gz", "policies.yaml"] {
            world.write(name, fs::read(folder.join(name)).unwrap());
        }
        let replay = |log: &str, state: &str| {
            world.records(&format!("replay {log}.log.gz --policies policies.yaml --state {state} --results all"))
        };
        let rules = |state: &str| world.records(&format!("report --state {state}"))[0]["rules"].clone();

        replay("early", "today");
        assert_eq!(rules("released"), rules("today"));
        assert!(columns(rules("released").as_array().unwrap(), &["wouldBlock"]).iter().any(|count| count != "0"));
        let records = replay("late", "released");
        assert_eq!(records, replay("late", "today"));
        assert_ne!(records, replay("late", "empty"), "the later log must rest on the stored history");
        assert_eq!(rules("released"), rules("today"));
    }
}
