//! A static site, served by Redan and by nginx.

use std::borrow::Cow;
use std::fs;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use brotli_decompressor::Decompressor;
use fastrand::Rng;
use flate2::read::GzDecoder;
use tempfile::TempDir;

use super::assets::browser_get;
use super::{Bench, NEEDS_NGINX, content};
use crate::client::{Connection, Response};
use crate::proxy::Proxy;
use crate::proxy::READY_PATH;
use crate::race::verdict;
use crate::race::{Runner, race};
use crate::through::{CONNECTIONS, Script, Source, Through};

const FILES_OF_A_KIND: usize = 50;

struct Kind {
    name: &'static str,
    folder: &'static str,
    extension: &'static str,
    kilobytes: usize,
    generate: fn(&mut Rng, usize) -> Vec<u8>,
    is_text: bool,
    /// Whether Redan must cost less than nginx with `gzip on`.
    has_target: bool,
}

const KINDS: [Kind; 3] = [
    Kind {
        name: "page",
        folder: "guides",
        extension: "html",
        kilobytes: 7,
        generate: content::html,
        is_text: true,
        has_target: true,
    },
    Kind {
        name: "stylesheet",
        folder: "styles",
        extension: "css",
        kilobytes: 6,
        generate: content::css,
        is_text: true,
        has_target: false,
    },
    Kind {
        name: "image",
        folder: "images",
        extension: "jpg",
        kilobytes: 166,
        generate: content::noise,
        is_text: false,
        has_target: false,
    },
];

struct File {
    path: String,
    bytes: Vec<u8>,
}

pub fn measure(bench: &Bench) -> Result<()> {
    let files = KINDS.each_ref().map(Kind::files);
    // `gzip_static` has a copy of the folder, so that the other two see no `.gz` file.
    let (root, precompressed) = (TempDir::new()?, TempDir::new()?);
    for folder in [&root, &precompressed] {
        write(folder.path(), READY_PATH, b"ready")?;
        for file in files.iter().flatten() {
            write(folder.path(), &file.path, &file.bytes)?;
        }
    }
    for (_, files) in KINDS.iter().zip(&files).filter(|(kind, _)| kind.is_text) {
        for File { path, bytes } in files {
            write(
                precompressed.path(),
                &format!("{path}.gz"),
                &content::gzip(bytes)?,
            )?;
        }
    }

    let rooted =
        |config: &str, root: &TempDir| config.replace("@ROOT@", &root.path().to_string_lossy());
    let nginx = |root, gzip_static| {
        let server = rooted(include_str!("../../setups/nginx-site.conf"), root);
        Proxy::nginx(bench.stage, &server.replace("@GZIP_STATIC@", gzip_static))
            .context(NEEDS_NGINX)
    };
    let proxies = [
        nginx(&root, "off")?,
        bench.redan(&rooted(include_str!("../../setups/site.toml"), &root))?,
        nginx(&precompressed, "on")?,
    ];
    println!(
        "### A static site: µs of CPU per request, and the mean bytes of a body as sent\n\n\
         | File | Redan | nginx, `gzip on` | Ratio | Target | nginx, `gzip_static` | Ratio |\n\
         |---|--:|--:|--:|---|--:|--:|"
    );
    for (kind, files) in KINDS.iter().zip(&files) {
        let cells = row(bench, &proxies, kind, files).context(kind.name)?;
        println!("| {} KB {} | {cells} |", kind.kilobytes, kind.name);
    }
    Ok(())
}

fn row(bench: &Bench, proxies: &[Proxy; 3], kind: &Kind, files: &[File]) -> Result<String> {
    let [gzip, redan, stored] = proxies.each_ref().map(|proxy| -> Result<_> {
        let visits = Visits::check_each(proxy, kind, files)?;
        let sent = visits.summary();
        let mut side = Through::new(proxy, bench.origin, CONNECTIONS, visits)?;
        side.work(bench.pace().slice)?;
        Ok((side, sent))
    });
    let (mut gzip, gzip_sent) = gzip.context("nginx with gzip on")?;
    let (mut redan, redan_sent) = redan.context("Redan")?;
    let (mut stored, stored_sent) = stored.context("nginx with gzip_static")?;

    let [gzip, redan, stored] = race(bench.pace(), [&mut gzip, &mut redan, &mut stored])?;
    let (to_gzip, to_stored) = (redan.over(&gzip), redan.over(&stored));
    let target = (kind.has_target).then(|| format!("under 1: {}", verdict(to_gzip.median() < 1.0)));
    Ok(format!(
        "{:.1}, {redan_sent} | {:.1}, {gzip_sent} | {to_gzip:.2} | {} | {:.1}, {stored_sent} \
         | {to_stored:.2}",
        redan.median(),
        gzip.median(),
        target.unwrap_or_default(),
        stored.median(),
    ))
}

impl Kind {
    fn files(&self) -> Vec<File> {
        let file = |index| File {
            path: format!("{}/{}-{index}.{}", self.folder, self.name, self.extension),
            bytes: (self.generate)(&mut Rng::with_seed(index as u64), self.kilobytes * 1024),
        };
        (0..FILES_OF_A_KIND).map(file).collect()
    }
}

fn write(root: &Path, path: &str, bytes: &[u8]) -> Result<()> {
    let path = root.join(path);
    fs::create_dir_all(path.parent().unwrap_or(root))?;
    Ok(fs::write(path, bytes)?)
}

/// Files in rotation. Each must come as it did when it was first decoded and checked.
struct Visits<'a> {
    files: &'a [File],
    checked: Vec<Response>,
}

impl<'a> Visits<'a> {
    fn check_each(proxy: &Proxy, kind: &Kind, files: &'a [File]) -> Result<Self> {
        let mut connection = Connection::open(proxy.address)?;
        let fetch = |File { path, bytes }: &File| {
            let response = connection.exchange(&browser_get(path, 0))?;
            let status = response.status;
            ensure!(status == 200, "{path} got status {status}");
            ensure!(decode(&response)? == *bytes, "{path} has other bytes");
            let is_compressed = response.body.len() < bytes.len();
            ensure!(is_compressed || !kind.is_text, "{path} was not compressed");
            Ok(response)
        };
        let checked = files.iter().map(fetch).collect::<Result<_>>()?;
        Ok(Self { files, checked })
    }

    fn summary(&self) -> String {
        let bytes: usize = self.checked.iter().map(|sent| sent.body.len()).sum();
        let coding = self.checked[0].header("content-encoding");
        format!(
            "{} B {}",
            bytes / self.checked.len(),
            coding.unwrap_or("plain")
        )
    }
}

impl Script for Visits<'_> {
    fn request(&self, index: usize) -> Cow<'_, [u8]> {
        browser_get(&self.files[index % self.files.len()].path, index).into()
    }

    fn check(&self, index: usize, response: &Response) -> Result<Source> {
        let checked = &self.checked[index % self.checked.len()];
        ensure!(
            response.status == 200 && response.body == checked.body,
            "a file came differently than before, with status {}",
            response.status
        );
        Ok(Source::Proxy)
    }
}

fn decode(response: &Response) -> Result<Vec<u8>> {
    let (body, mut decoded) = (&response.body[..], Vec::new());
    match response.header("content-encoding") {
        None => return Ok(body.to_vec()),
        Some("gzip") => GzDecoder::new(body).read_to_end(&mut decoded)?,
        Some("br") => Decompressor::new(body, 4096).read_to_end(&mut decoded)?,
        Some(other) => bail!("the benchmark cannot decode {other:?}"),
    };
    Ok(decoded)
}
