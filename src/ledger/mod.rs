//! What is kept, in SQLite: counts, workloads, history and positions.
//!
//! A checkpoint is one transaction, made after the sinks confirm, so the counts are exact whenever the process dies.
//! Nothing in it holds a Secret's value. Its blobs are postcard, whose layout follows the order of fields: changing a
//! stored type needs a new [`schema::VERSION`] and a migration.

mod by_rule;
mod closeup;
mod commit;
mod evidence;
mod figures;
mod keeper;
mod manifest;
mod pending;
mod restore;
mod schema;
mod witnesses;
mod workload;

pub use evidence::{Detail, Evidence, Known};
pub use figures::Figures;
pub use keeper::{Checkpoint, Keeper, Ledger, News};
pub use manifest::{Listed, Manifest};
pub use schema::{Reader, private_folder};
pub use workload::{Blocks, Slot, Workload};
