//! What nodes get on top of the file's resources. It makes no generation, and a rejection that leads
//! back to an earlier one takes none of it away.

use redan_translate::{Feed, Snapshot};

/// Names an overlay by the filters that carry it, so that one can wait for every node to have it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Topic(pub &'static [&'static str]);

/// Gives a feed's snapshot with its changes, or nothing if it has none for that feed.
pub type Overlay = Box<dyn Fn(&Feed, &Snapshot) -> Option<Snapshot> + Send>;

#[derive(Default)]
pub struct Overlays {
    /// In the order in which they are applied.
    pub layers: Vec<(Topic, Overlay)>,
    /// Counts the changes to any of them.
    pub serial: u64,
}

impl Overlays {
    /// Returns the position of the layer.
    pub fn set(&mut self, topic: Topic, overlay: Overlay) -> usize {
        self.serial += 1;
        let known = self.layers.iter().position(|(known, _)| *known == topic);
        if let Some(position) = known {
            self.layers[position].1 = overlay;
        } else {
            self.layers.push((topic, overlay));
        }
        known.unwrap_or(self.layers.len() - 1)
    }
}
