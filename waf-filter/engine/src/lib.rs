//! Request model, body parsers and rule evaluation, with no host and no clock.
