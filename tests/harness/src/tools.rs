//! The optional programs and folders, and running a program to its end.

use std::process::Command;

use redan_prerequisites::path_in;

/// A program of `scripts/with-mesh-tools.sh`. It knows none of the user's clusters or registries.
pub fn tool(name: &str) -> Option<Command> {
    let mut command = Command::new(path_in("REDAN_MESH_TOOLS")?.join(name));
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
