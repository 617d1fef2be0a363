//! Whether this process is the one in charge.
//!
//! During `redan run --replace` there are two. Each serves its own Envoy, but only one takes
//! connections on Redan's ports, follows the file, orders certificates and steers roll-outs.

use std::future::pending;

use tokio::sync::watch;

/// Clones share one flag.
#[derive(Clone)]
pub struct Primary(watch::Sender<bool>);

impl Primary {
    pub fn new(is_ours: bool) -> Self {
        Self(watch::Sender::new(is_ours))
    }

    pub fn set(&self, is_ours: bool) {
        self.0.send_replace(is_ours);
    }

    /// Begins `work` once this process is the primary. When that ends, drops it and never returns.
    pub async fn during<T>(self, work: impl Future<Output = T>) -> T {
        let mut state = self.0.subscribe();
        _ = state.wait_for(|is_ours| *is_ours).await;
        let ended = async { drop(state.wait_for(|is_ours| !is_ours).await) };
        tokio::select! {
            biased;
            () = ended => {}
            outcome = work => return outcome,
        }
        pending().await
    }
}
