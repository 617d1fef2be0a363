//! `[error_page]`.

use std::path::Path;

use redan_http::page;

use crate::diagnostic::{Fault, at};
use crate::{Inputs, schema};

/// The template, if it is not the built-in one.
pub(super) fn validate(
    file: &schema::File,
    folder: &Path,
    inputs: &mut Inputs,
) -> Result<Option<String>, Fault> {
    let Some(written) = &file.error_page else {
        return Ok(None);
    };
    let path = folder.join(&written.path);
    let fault = |message| Fault::new(at!["error_page", "path"], message);
    let shown = path.display();
    let template =
        (inputs.read(&path)).map_err(|error| fault(format!("cannot read {shown}: {error}")))?;
    page::check(&template)
        .map_err(|error| fault(format!("{shown}:{}: {}", error.line, error.cause)))?;
    Ok(Some(template))
}
