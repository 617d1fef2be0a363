//! Turns the sites of one configuration after another into bundles, and repeats no work.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use redan_config::Config;
use redan_config::sites::{Digest, Folder, Sites};
use redan_site_filter as format;
use redan_site_filter::{File, Index, Variant};
use sha2::{Digest as _, Sha256};

use super::compress::{self, Effort, Variants};
use super::{fingerprint, media};
use crate::Modules;
use crate::SiteFilter;

/// A build writes its files in bursts, and nothing says which is the last.
const QUIET: Duration = Duration::from_secs(1);
/// A site that has lost its front page has most likely been emptied for a build.
const QUIET_WITHOUT_INDEX: Duration = Duration::from_secs(30);

/// Keep one for the life of the process: it remembers what it has compressed.
#[derive(Default)]
pub struct Packer {
    /// The sites of the last configuration.
    current: Sites,
    /// What the last bundle holds.
    packed: Sites,
    filter: SiteFilter,
    /// Those that the filter names.
    modules: Modules,
    variants: BTreeMap<(Digest, Effort), Variants>,
}

impl Packer {
    /// For how long the files of these sites must stay as they are, to count as a finished build.
    pub fn quiet_period(&self, sites: &Sites) -> Duration {
        let periods = sites
            .iter()
            .map(|(route, new)| match self.current.get(route) {
                Some(old) if old.folder.digest == new.folder.digest => Duration::ZERO,
                Some(old) if old.folder.has_index_page() && !new.folder.has_index_page() => {
                    QUIET_WITHOUT_INDEX
                }
                _ => QUIET,
            });
        periods.max().unwrap_or_default()
    }

    /// A filter that serves these sites. Envoy gets it before the new routes, so it also serves the
    /// routes that are going away, until a site changes again.
    pub fn pack(&mut self, config: &Config) -> SiteFilter {
        let (sites, modules) = (&config.sites, Modules::of(config));
        let is_packed = |(route, mount)| self.packed.get(route) == Some(mount);
        if sites.iter().all(is_packed) && (modules == self.modules || self.packed.is_empty()) {
            // Taken from the bundle's, so that the files are in memory once.
            self.current = self.packed.clone();
            self.current.retain(|route, _| sites.contains_key(route));
            return self.filter.clone();
        }
        self.packed = std::mem::replace(&mut self.current, sites.clone());
        self.packed.extend(sites.clone());
        let (version, bundle) = self.bundle();
        self.filter = SiteFilter::new(&modules, version, bundle);
        self.modules = modules;
        self.filter.clone()
    }

    fn bundle(&mut self) -> (u64, Vec<u8>) {
        let started = Instant::now();
        let mut index = Index::default();
        let mut folders: Vec<&Folder> = Vec::new();
        let mut version = Sha256::new();
        for (route, mount) in &self.packed {
            let (digest, depth, spa) = (mount.folder.digest, mount.depth, mount.spa);
            let known = folders.iter().position(|folder| folder.digest == digest);
            let site = known.unwrap_or_else(|| {
                folders.push(&mount.folder);
                folders.len() - 1
            });
            (index.mounts).insert(route.clone(), format::Mount { site, depth, spa });
            version.update([route.as_bytes(), &[0, spa.into()], &digest].concat());
        }
        // 48 bits pass through a Prometheus sample unchanged.
        index.version = tag(&version.finalize().into()) >> 16;

        let plans: Vec<_> = folders.iter().map(|folder| plan(folder)).collect();
        let compressed = self::compress(&mut self.variants, &folders, &plans);
        let mut bodies = Bodies {
            bundle: Index::begin_bundle(),
            placed: BTreeMap::new(),
        };
        for (folder, plan) in folders.iter().zip(plans) {
            index.sites.push(bodies.site(folder, plan, &self.variants));
        }
        let bundle = index.finish_bundle(bodies.bundle);
        let bundle = bundle.expect("the limits keep a bundle far below 4 GiB");
        tracing::info!(
            "packed {} static files into {} KiB, compressing {compressed} of them, in {:.1?}",
            index.sites.iter().map(format::Site::len).sum::<usize>(),
            bundle.len().div_ceil(1024),
            started.elapsed(),
        );
        (index.version, bundle)
    }
}

/// For each file of a folder, in order: its content type, and how to compress it, if at all.
type Plan = Vec<(String, Option<Effort>)>;

fn plan(folder: &Folder) -> Plan {
    let types = (folder.files.iter()).map(|(name, file)| media::content_type(name, &file.bytes));
    let types: Vec<_> = types.collect();
    let compressible = (folder.files.values().zip(&types))
        .filter(|(_, kind)| media::is_compressible(kind))
        .map(|(file, _)| file.bytes.len());
    let effort = Effort::for_site(compressible.sum());
    let with_effort = |kind: String| {
        let effort = media::is_compressible(&kind).then_some(effort);
        (kind, effort)
    };
    types.into_iter().map(with_effort).collect()
}

/// Makes `known` hold the variants of exactly these folders. Returns how many files that took.
fn compress(
    known: &mut BTreeMap<(Digest, Effort), Variants>,
    folders: &[&Folder],
    plans: &[Plan],
) -> usize {
    let files = folders.iter().flat_map(|folder| folder.files.values());
    let wanted: BTreeMap<_, _> = (files.zip(plans.iter().flatten()))
        .filter_map(|(file, (_, effort))| Some(((file.digest, (*effort)?), &*file.bytes)))
        .collect();
    known.retain(|key, _| wanted.contains_key(key));
    let missing = (wanted.into_iter()).filter(|(key, _)| !known.contains_key(key));
    let done = compress::all(missing.map(|(key, bytes)| (key, bytes, key.1)).collect());
    let count = done.len();
    known.extend(done);
    count
}

/// The bytes of a bundle. Equal contents are stored once.
struct Bodies {
    bundle: Vec<u8>,
    placed: BTreeMap<Digest, Variant>,
}

impl Bodies {
    fn site(
        &mut self,
        folder: &Folder,
        plan: Plan,
        known: &BTreeMap<(Digest, Effort), Variants>,
    ) -> format::Site {
        let mut site = format::Site::new();
        for ((name, content), (content_type, effort)) in folder.files.iter().zip(plan) {
            let variants = effort.map(|effort| &known[&(content.digest, effort)]);
            let [brotli, gzip] = (variants.map(|v| [v.brotli.as_ref(), v.gzip.as_ref()]))
                .unwrap_or_default()
                .map(|encoded| encoded.map(|e| self.place(&e.bytes, &e.digest)));
            let file = File {
                content_type,
                immutable: name.to_str().is_some_and(fingerprint::is_in),
                identity: self.place(&content.bytes, &content.digest),
                brotli,
                gzip,
            };
            site.insert(name.as_os_str().as_bytes().to_vec(), file);
        }
        site
    }

    fn place(&mut self, bytes: &[u8], digest: &Digest) -> Variant {
        let append = || {
            let start = self.bundle.len();
            self.bundle.extend_from_slice(bytes);
            Variant {
                bytes: start..self.bundle.len(),
                tag: tag(digest),
            }
        };
        self.placed.entry(*digest).or_insert_with(append).clone()
    }
}

fn tag(digest: &Digest) -> u64 {
    u64::from_be_bytes(digest.as_chunks().0[0])
}
