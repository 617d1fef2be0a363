//! An `[auth_profile.NAME]` with `htpasswd_path`: basic authentication.

use std::collections::BTreeSet;
use std::path::Path;

use super::KeyPath;
use crate::Inputs;
use crate::diagnostic::Fault;

/// Base64 of 20 bytes.
const HASH_LEN: usize = 28;

/// The users, in the one form of the file that Envoy reads. No message quotes a hash.
pub(super) fn read(table: &KeyPath, path: &Path, inputs: &mut Inputs) -> Result<String, Fault> {
    let fault = |message| table.fault("htpasswd_path", message);
    let shown = path.display();
    let text =
        (inputs.read(path)).map_err(|error| fault(format!("cannot read {shown}: {error}")))?;
    let (mut users, mut names) = (String::new(), BTreeSet::new());
    for (number, line) in (1..).zip(text.lines().map(str::trim)) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let (name, hash) = line.split_once(':').unwrap_or_default();
        let cause = if name.is_empty() || name.contains(char::is_control) {
            "this is not NAME:HASH"
        } else if !hash.strip_prefix("{SHA}").is_some_and(is_hash) {
            "Envoy can check only {SHA} hashes, and not bcrypt or MD5"
        } else if !names.insert(name) {
            "this user is listed twice"
        } else {
            users += &format!("{line}\n");
            continue;
        };
        let fault = fault(format!("{shown}:{number}: {cause}"));
        return Err(fault.help("set a password with `htpasswd -s FILE NAME`"));
    }
    match users.is_empty() {
        true => Err(fault(format!("{shown} has no users"))),
        false => Ok(users),
    }
}

fn is_hash(text: &str) -> bool {
    let is_digit = |byte: u8| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte);
    text.len() == HASH_LEN && text.bytes().all(is_digit)
}
