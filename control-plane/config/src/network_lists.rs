//! Lists of addresses and networks, in the file and in files of their own.

use std::path::Path;

use ipnet::IpNet;
use redan_compiler::{Location, Step};

use crate::Inputs;
use crate::diagnostic::Fault;
use crate::networks::{self, EXAMPLES};

/// One network for each entry of the list at `place`.
pub(super) fn parse_all(entries: &[String], place: &[Step]) -> Result<Vec<IpNet>, Fault> {
    let parse = |(index, entry): (usize, &String)| {
        let place = || [place, &[Step::from(index)]].concat();
        networks::parse(entry).map_err(|cause| Fault::new(place(), cause).help(EXAMPLES))
    };
    entries.iter().enumerate().map(parse).collect()
}

/// The entries of the file that `place` names.
pub(super) fn read_list(
    path: &Path,
    place: Vec<Step>,
    folder: &Path,
    inputs: &mut Inputs,
) -> Result<Vec<IpNet>, Fault> {
    let text = (inputs.read(&folder.join(path))).map_err(|e| {
        Fault::new(
            place.clone(),
            format!("cannot read {}: {e}", path.display()),
        )
    })?;
    networks::parse_list(&text).map_err(|bad| Fault {
        source: Some(Box::new(Location {
            file: path.to_string_lossy().into_owned(),
            line: bad.number,
            text: bad.text.to_owned(),
            marked: 0..bad.text.len(),
        })),
        ..Fault::new(place, bad.cause).help("write one address or network on each line")
    })
}
