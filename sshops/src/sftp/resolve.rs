//! Follows symlinks, also to a file that does not exist yet.
//!
//! The server's REALPATH is not used: pkg/sftp's follows no link, and only tidies the text.

use futures::future::join_all;

use super::attrs::{Attrs, FileType};
use super::session::Sftp;
use crate::error::{ErrorKind, Result, bail};
use crate::remote_path::{self, join, split};

/// As in Linux.
const MAX_LINKS: usize = 40;

/// Where a path leads.
#[derive(Clone)]
pub(crate) struct Target {
    /// It has no symlink in it.
    pub path: String,
    pub existing: Option<Attrs>,
}

impl Sftp {
    /// Where a write to the absolute `path` ends up. One round trip, and one more for each link.
    pub async fn target(&self, path: &str) -> Result<Target> {
        let (path, found) = self.follow(path, true).await?;
        match found {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Ok(Target { path, existing: None })
            }
            found => Ok(Target { path, existing: Some(found?) }),
        }
    }

    /// The absolute `path` with every link followed, except one at its end unless `follows`.
    pub async fn real_path(&self, path: &str, follows: bool) -> Result<String> {
        // The kernel follows a link before a final slash or dot whatever the call is.
        let follows = follows || path.ends_with('/') || matches!(split(path).1, "." | "..");
        Ok(self.follow(path, follows).await?.0)
    }

    async fn follow(&self, given: &str, follows_last: bool) -> Result<(String, Result<Attrs>)> {
        let mut path = given.to_owned();
        'links: for _ in 0..=MAX_LINKS {
            let parts: Vec<_> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
            // All are asked about at once. The answers hold up to the first link.
            let steps = steps(&parts);
            let looks = steps
                .iter()
                .map(|step| async move { tokio::join!(self.lstat(step), self.read_link(step)) });
            for (index, (found, link)) in join_all(looks).await.into_iter().enumerate() {
                let (step, rest) = (&steps[index], &parts[index..]);
                match found {
                    Err(error) if error.kind() == ErrorKind::Disconnected => return Err(error),
                    Ok(Attrs { kind: FileType::Symlink, .. })
                        if follows_last || !rest.is_empty() =>
                    {
                        let link = remote_path::absolute_from(split(step).0, &link?);
                        let next = join(&link, &rest.join("/"));
                        remote_path::validate(&next)?;
                        path = next;
                        continue 'links;
                    }
                    found if rest.is_empty() => return Ok((step.clone(), found)),
                    Ok(Attrs { kind: FileType::Dir, .. }) => {}
                    _ if rest[0] == ".." => bail!(
                        NotFound,
                        "cannot resolve {given:?}: it leads through {step:?}, which is no directory"
                    ),
                    _ => {}
                }
            }
        }
        bail!(InvalidInput, "{given:?} is in a loop of symlinks")
    }
}

/// The root, and then the path reached after each part if none is a link.
fn steps(parts: &[&str]) -> Vec<String> {
    let mut steps = vec!["/".to_owned()];
    for (index, part) in parts.iter().enumerate() {
        let last = &steps[index];
        steps.push(if *part == ".." { split(last).0.to_owned() } else { join(last, part) });
    }
    steps
}
