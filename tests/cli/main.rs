//! The built binary, met as a user meets it: real files in a temporary folder, flags, stdout and exit status.

#[cfg(feature = "snapshot")]
mod api_server;
mod backups;
mod bounds;
mod cel;
#[cfg(all(feature = "bucket", feature = "cloudwatch"))]
mod cloud;
mod cost;
mod culprits;
mod daemon;
mod determinism;
mod drafts;
mod evidence;
mod exceptions;
mod fleet;
mod formats;
mod gatekeeper;
mod gates;
#[cfg(feature = "kafka")]
mod kafka;
mod kinds;
mod language;
mod ledger_rows;
#[cfg(feature = "snapshot")]
mod listing;
mod loss;
mod manners;
mod mock;
mod mutations;
mod next_writes;
#[cfg(feature = "notices")]
mod notices;
mod pod_security;
mod policies;
#[cfg(feature = "webhook")]
mod receiver;
#[cfg(feature = "registry")]
mod registry;
mod released;
mod replay;
mod repository;
mod requests;
mod rollout;
mod scan;
mod settling;
mod shadow;
mod sharing;
#[cfg(feature = "registry")]
mod signatures;
#[cfg(feature = "snapshot")]
mod snapshot;
mod sources;
mod starter;
mod state;
mod story;
mod unfinished;
mod versions;
#[cfg(feature = "snapshot")]
mod watch;
mod webhook;
mod world;
