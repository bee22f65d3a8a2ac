//! No process keeps a login on Windows, so nothing here can be had.

use std::io;
use std::path::{Path, PathBuf};

use super::net::LocalStream;

#[cfg(feature = "frontend")]
pub const UNSUPPORTED: Option<&str> = Some(WHY);
const WHY: &str = "logins cannot be kept between runs on Windows";

fn refuse<T>() -> io::Result<T> {
    Err(super::unsupported(WHY))
}

pub fn socket_dir(_: usize, _: bool) -> io::Result<PathBuf> {
    refuse()
}

pub async fn connect(_: &Path) -> io::Result<LocalStream> {
    refuse()
}

#[derive(Debug)]
pub enum Listener {}

impl Listener {
    pub fn bind(_: &Path) -> io::Result<Self> {
        refuse()
    }

    pub async fn accept(&self) -> io::Result<LocalStream> {
        match *self {}
    }

    pub fn is_reachable(&self) -> bool {
        match *self {}
    }

    pub fn unlink(&self) {
        match *self {}
    }
}

pub fn close_inherited() {}

pub fn take_stdio() -> io::Result<LocalStream> {
    refuse()
}

pub fn detach() -> io::Result<()> {
    refuse()
}
