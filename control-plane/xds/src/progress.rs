//! What a node has made of what it was sent.

use redan_translate::Kind;

/// How far a node has come with its snapshot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    Updating,
    Accepted,
    Rejected { kind: Kind, message: String },
}
