//! Drives the built binary as a user would.

mod backends;
mod bad_input;
mod devices;
mod echo;
mod explore;
mod export;
mod findings;
mod gates;
mod generated;
mod limits;
mod manual;
#[cfg(feature = "tract")]
mod models;
mod net;
mod regression;
#[cfg(feature = "tract")]
mod repairs;
mod resume;
mod run;
mod sandbox;
mod sweep;
mod usage;
mod vendors;
