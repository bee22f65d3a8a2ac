//! Windows' `ssh` has no `ControlMaster`, and takes no descriptors. So nothing here can be had.

use std::io;
use std::path::Path;

use tokio::process::{Child, Command};

use super::net::LocalStream;

pub const UNSUPPORTED: Option<&str> = Some(WHY);
const WHY: &str = "sshops cannot log in through it on Windows. Run sshops in WSL for this host";

fn refuse<T>() -> io::Result<T> {
    Err(super::unsupported(WHY))
}

pub type Descriptor = std::fs::File;
pub type Feed = LocalStream;

#[derive(Debug)]
pub enum LocalListener {}

impl LocalListener {
    pub fn bind(_: impl AsRef<Path>) -> io::Result<Self> {
        refuse()
    }

    pub async fn accept(&self) -> io::Result<(LocalStream, ())> {
        match *self {}
    }
}

pub async fn connect_to_own(_: &Path) -> io::Result<LocalStream> {
    refuse()
}

pub fn pair() -> io::Result<(LocalStream, Descriptor)> {
    refuse()
}

pub async fn send_descriptor(_: &LocalStream, _: &Descriptor) -> io::Result<()> {
    refuse()
}

pub fn read_arrived(_: &LocalStream) -> Vec<u8> {
    Vec::new()
}

pub fn fifo(_: &Path) -> io::Result<Feed> {
    refuse()
}

pub fn write_program(_: &Path, _: &str) -> io::Result<()> {
    refuse()
}

/// A command that cannot be started.
pub fn detached_script(_: &str) -> Command {
    Command::new("")
}

pub fn kill_script(_: &Child) {}

#[derive(Debug)]
pub enum LocalTerminal {}

impl LocalTerminal {
    pub fn open() -> io::Result<(Self, Feed)> {
        refuse()
    }

    pub fn descriptor(&self) -> io::Result<Descriptor> {
        match *self {}
    }

    pub fn make_raw(&self) -> io::Result<()> {
        match *self {}
    }

    pub fn resize(&self, _: u16, _: u16, _: Option<u32>) -> io::Result<()> {
        match *self {}
    }
}
