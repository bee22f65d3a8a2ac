//! Who has access to a local file.
#![cfg_attr(windows, allow(dead_code, reason = "access lists are not read on Windows"))]

/// Who can get at a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Privacy {
    /// It is ours, and closed to all others.
    Private,
    /// It is ours, but others have some access.
    Open,
    /// It belongs to someone else.
    Foreign,
}

/// Why someone other than us and the administrator could have written a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OtherWriter {
    Owner,
    Group,
    Everyone,
}
