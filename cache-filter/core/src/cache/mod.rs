//! A request's way through one worker's cache: look up, wait or forward, fill or revalidate.

mod anonymous;
mod call;
mod fill;
mod fingerprint;
mod forward;
mod lookup;
mod response;
mod state;

pub use self::call::Call;
pub use self::fill::Fill;
pub use self::forward::{AnonymousFetch, Forward};
pub use self::lookup::{Decision, Wait};
pub use self::response::ResponseAction;
pub use self::state::Cache;
