//! The state of a connection that its handler and its channels share.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};

use russh::ChannelId;
use russh::keys::agent::AgentSessionBinding;
use tokio_util::sync::CancellationToken;

use super::wire::Pulse;
use crate::error::Error;
use crate::known_hosts::ServerKey;
use crate::util::lock;

#[derive(Default)]
pub(super) struct Facts {
    pub key: Option<ServerKey>,
    /// The server's version line.
    pub software: String,
    pub algorithms: String,
    /// What the server showed before the login.
    pub banner: String,
    /// The server sent something that russh cannot read, such as a banner that is not UTF-8.
    pub unreadable: bool,
    pub end_reason: Option<String>,
    /// The failure of the link behind that reason, if there was one.
    pub end_source: Option<io::ErrorKind>,
}

pub(super) struct ChannelState {
    pub closed: CancellationToken,
    /// Bytes received and not yet read.
    pub backlog: AtomicUsize,
}

pub(super) struct Shared {
    pub runtime: tokio::runtime::Handle,
    pub ended: CancellationToken,
    /// The connection should get no new work, though what it has can go on.
    pub spent: AtomicBool,
    pub pulse: Arc<Pulse>,
    pub facts: Mutex<Facts>,
    pub channels: Mutex<HashMap<ChannelId, Arc<ChannelState>>>,
    pub forwarded_agent: Mutex<Option<(PathBuf, Option<AgentSessionBinding>)>>,
}

impl Shared {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            runtime: tokio::runtime::Handle::current(),
            ended: CancellationToken::new(),
            spent: AtomicBool::new(false),
            pulse: Arc::default(),
            facts: Mutex::default(),
            channels: Mutex::default(),
            forwarded_agent: Mutex::default(),
        })
    }

    pub fn channel_state(&self, id: ChannelId) -> Arc<ChannelState> {
        lock(&self.channels).entry(id).or_insert_with(|| self.new_channel_state()).clone()
    }

    pub fn new_channel_state(&self) -> Arc<ChannelState> {
        Arc::new(ChannelState { closed: self.ended.child_token(), backlog: AtomicUsize::new(0) })
    }

    /// Gives `error` the failure of the link as its source, if the link failed.
    pub fn blame_link(&self, error: Error) -> Error {
        match lock(&self.facts).end_source {
            Some(kind) => error.with_source(io::Error::from(kind)),
            None => error,
        }
    }

    pub fn end(&self, reason: impl Into<String>) {
        lock(&self.facts).end_reason.get_or_insert_with(|| reason.into());
        self.ended.cancel();
    }
}
