//! The workloads that the suites send.

use super::{Shape, Workload};

pub static TINY: Workload = Workload::new("tiny", Shape::Asset("txt"), 2000, 17);
pub static GET: Workload = Workload::new("get", Shape::Search, 5000, 1024);
pub static GET_VARIED: Workload = Workload::new("get-varied", Shape::VariedSearch, 5000, 1024);
pub static HTML: Workload = Workload::new("html-5k", Shape::Asset("html"), 2000, 5 << 10);
pub static SCRIPT: Workload = Workload::new("js-4k", Shape::Asset("js"), 2000, 4 << 10);
pub static IMAGE: Workload = Workload::new("png-8k", Shape::Asset("png"), 2000, 8 << 10);
pub static FONT: Workload = Workload::new("font-16k", Shape::Asset("woff2"), 2000, 16 << 10);
pub static JSON_1K: Workload =
    Workload::new("json-1k", Shape::Order { bytes: 1 << 10 }, 5000, 1024);
pub static JSON_100K: Workload =
    Workload::new("json-100k", Shape::Order { bytes: 100 << 10 }, 2000, 1024);
pub static ASSET_4K: Workload = Workload::new("asset-4k", Shape::Asset("css"), 2000, 4 << 10);
pub static SITE: Workload = Workload::new("site", Shape::SitePage, 200, 7 << 10);

impl Workload {
    pub const fn new(
        name: &'static str,
        shape: Shape,
        distinct: usize,
        response_bytes: usize,
    ) -> Self {
        Self {
            name,
            shape,
            distinct,
            response_bytes,
        }
    }
}
