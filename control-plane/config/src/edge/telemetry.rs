//! `[access_log]` and `[tracing]`.

use std::path::Path;

use crate::diagnostic::{Fault, at};
use crate::key_path::KeyPath;
use crate::{Inputs, Protocol, Upstream, schema, tls};

pub use crate::schema::edge::{LogFormat, OtlpProtocol};

pub const TRACES_PATH: &str = "/v1/traces";

pub struct AccessLog {
    pub format: LogFormat,
    /// Absolute. Without it, lines go to standard output.
    pub path: Option<String>,
    pub query: bool,
}

pub struct Tracing {
    pub collector: Option<Collector>,
    pub service_name: String,
    pub sample_percent: f64,
}

pub struct Collector {
    /// With no path.
    pub url: String,
    pub server: Upstream,
    pub protocol: OtlpProtocol,
}

pub(super) fn access_log(
    file: &schema::File,
    folder: &Path,
    warnings: &mut Vec<Fault>,
) -> Result<Option<AccessLog>, Fault> {
    let Some(written) = &file.access_log else {
        return Ok(None);
    };
    let path = (written.path.as_ref()).map(|path| log_file(file, folder, path, warnings));
    Ok(Some(AccessLog {
        format: written.format,
        path: path.transpose()?,
        query: written.query,
    }))
}

fn log_file(
    file: &schema::File,
    folder: &Path,
    written: &Path,
    warnings: &mut Vec<Fault>,
) -> Result<String, Fault> {
    let fault = |message: String| Fault::new(at!["access_log", "path"], message);
    let base = Path::new(".").join(folder);
    let path = std::path::absolute(base.join(written)).map_err(|error| fault(error.to_string()))?;
    if path.is_dir() {
        return Err(fault(format!("{} is a folder", path.display())));
    }
    match path.parent().and_then(|parent| parent.canonicalize().ok()) {
        Some(parent) if !parent.is_dir() => {
            return Err(fault(format!("{} is no folder", parent.display())));
        }
        // Only a warning, since the Envoy may be on another machine.
        None => warnings.push(fault(format!(
            "the folder of {} does not exist here, and an Envoy that lacks it will not listen",
            path.display()
        ))),
        Some(parent) => {
            let roots = file.route.iter().filter_map(|route| route.root.as_ref());
            let mut roots = roots.filter_map(|root| base.join(root).canonicalize().ok());
            if roots.any(|root| parent.starts_with(root)) {
                return Err(fault("a static route would serve the log".to_owned()));
            }
        }
    }
    Ok(path.to_string_lossy().into_owned())
}

pub(super) fn tracing(
    file: &schema::File,
    folder: &Path,
    inputs: &mut Inputs,
) -> Result<Option<Tracing>, Fault> {
    let Some(written) = &file.tracing else {
        return Ok(None);
    };
    let table = KeyPath(at!["tracing"]);
    let percent = table.between("sample_percent", written.sample_percent, 0.0..=100.0)?;
    Ok(Some(Tracing {
        collector: collector(written, folder, inputs)?,
        service_name: written
            .service_name
            .as_deref()
            .unwrap_or("redan")
            .to_owned(),
        sample_percent: percent.unwrap_or(100.0),
    }))
}

fn collector(
    written: &schema::edge::Tracing,
    folder: &Path,
    inputs: &mut Inputs,
) -> Result<Option<Collector>, Fault> {
    let fault = |key, message: String| Fault::new(at!["tracing", key], message);
    let Some(url) = &written.otlp_url else {
        let idle = [
            written.otlp_protocol.map(|_| "otlp_protocol"),
            written.ca_path.as_ref().map(|_| "ca_path"),
            written.service_name.as_ref().map(|_| "service_name"),
        ];
        return match idle.into_iter().flatten().next() {
            Some(key) => Err(fault(key, format!("`{key}` needs `otlp_url`"))),
            None => Ok(None),
        };
    };
    let url = url.trim().trim_end_matches('/');
    let (url, implied) = match url.strip_suffix(TRACES_PATH) {
        Some(base) => (base, OtlpProtocol::Http),
        None => (url, OtlpProtocol::Grpc),
    };
    if !["http://", "https://"]
        .iter()
        .any(|scheme| url.to_ascii_lowercase().starts_with(scheme))
    {
        return Err(fault(
            "otlp_url",
            "the collector's URL must start with http:// or https://".to_owned(),
        ));
    }
    let protocol = written.otlp_protocol.unwrap_or(implied);
    let version = match protocol {
        OtlpProtocol::Grpc => Protocol::Http2,
        OtlpProtocol::Http => Protocol::Http1,
    };
    let roots = (written.ca_path.as_ref()).map(|path| tls::read_roots(&folder.join(path), inputs));
    let roots = roots.transpose().map_err(|cause| fault("ca_path", cause))?;
    let server = Upstream::from_url(url, version, roots)
        .map_err(|cause| fault("otlp_url", format!("the collector's URL {cause}")))?;
    Ok(Some(Collector {
        url: url.to_owned(),
        server,
        protocol,
    }))
}
