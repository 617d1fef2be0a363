//! The `redan` command: an xDS control plane for the WAF and cache filters.
//!
//! `cli` parses the command line. `daemon` ties the library crates together, `reload` follows the
//! file, `supervisor` runs an Envoy, and `admin` answers on the admin port. This crate may depend on
//! all the others, and none depends on it.

mod admin;
mod cli;
mod daemon;
mod doctor;
mod fetch;
mod handover;
mod init;
mod listen;
mod log_writer;
mod machine;
mod reload;
mod rules;
mod supervisor;
mod test_envoy;
mod top;

fn main() -> std::process::ExitCode {
    cli::main()
}
