//! The optional programs and folders, and running a program to its end.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::Command;

/// The folder that a variable names. Without one, says that the test was skipped.
pub fn folder(variable: &str) -> Option<PathBuf> {
    let folder = std::env::var_os(variable).map(PathBuf::from);
    if folder.is_none() {
        // Unlike `eprintln!`, this is shown for a test that passes.
        let _ = writeln!(io::stderr(), "skipped: {variable} is not set");
    }
    folder
}

/// A program of `scripts/with-mesh-tools.sh`. It knows none of the user's clusters or registries.
pub fn tool(name: &str) -> Option<Command> {
    let mut command = Command::new(folder("REDAN_MESH_TOOLS")?.join(name));
    command.env_clear();
    Some(command)
}

/// Standard output if the program succeeds, or else standard error.
pub fn output(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap();
    match output.status.success() {
        true => Ok(String::from_utf8(output.stdout).unwrap()),
        false => Err(String::from_utf8(output.stderr).unwrap()),
    }
}
