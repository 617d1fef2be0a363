//! How far a request's body has come.

use crate::body::Format;
use crate::body::grpc::Frames;
use crate::body::upload::Upload;
use crate::inspection::BodyKind;

#[derive(Debug)]
pub(super) enum State {
    /// No byte of a body has come.
    Waiting,
    Holding(BodyKind),
    Messages(BodyKind, Frames),
    /// Files go on as they come, and all else waits for a verdict.
    Uploading(Format, Upload),
    /// Inspected as far as it will be. Only the size still counts.
    Passing,
    Done,
}
