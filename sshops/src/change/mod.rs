//! Changes that undo themselves. Start at [`Host::change`], or at [`Client::change`] for many hosts.
//!
//! A change copies aside what it will alter, and arms a watchdog on the host. It then makes its
//! edits, runs its command, logs in anew and runs its check. If a step fails, the files go back and
//! the undo command runs. If the host cannot be reached, or this process is killed, the watchdog does
//! the same when the time-out passes.
//!
//! ```no_run
//! # async fn run(snow: sshops::Host) -> sshops::Result<()> {
//! let outcome = snow.change().sudo()
//!     .edit("/etc/ssh/sshd_config", "#Port 22", "Port 2222")
//!     .run("sshd -t && systemctl reload ssh")
//!     .on_undo("systemctl reload ssh")
//!     .await?;
//! // Nobody could log in afterwards.
//! assert_eq!(outcome.state, sshops::change::State::Reverted);
//! # Ok(()) }
//! ```
//!
//! A revert is the inverse of what the change did to the named paths, and deletes nothing: what is in
//! its way is [set aside](SetAside). What the command does outside them is not put back. After a
//! crash, a change that root made under systemd reverts at the boot, and any other is
//! [`Interrupted`](State::Interrupted).

mod admit;
mod alteration;
mod apply;
mod builder;
mod diff;
mod drop;
mod edit;
mod failure;
mod fleet;
#[cfg(any(fuzzing, test))]
pub(crate) mod fuzzing;
mod inside;
mod list;
mod lookup;
mod mirrors;
mod notices;
mod outcome;
mod plan;
mod progress;
mod record;
mod replace;
mod request;
mod rollout;
mod scripts;
mod session;
mod source;
mod staging;
mod survey;
mod target;
mod undo;
mod verify;
mod vote;
mod wanted;
mod why;
mod wording;

pub use builder::Change;
pub use drop::DropSetAside;
pub use fleet::Hosts;
pub use list::{ChangeInfo, Changes, ListChanges};
pub(crate) use notices::{Notices, notices};
pub use outcome::{Group, Outcome, Rollout, SetAside, Split, State, Step};
pub use progress::Progress;
pub use undo::Undo;

use crate::{Client, Host};

impl Host {
    /// A change to this host that undoes itself if it fails. See [`crate::change`].
    pub fn change(&self) -> Change<Host> {
        Change::new(self.clone())
    }

    /// The changes that this login has made in the last 7 days, as any user.
    pub fn changes(&self) -> ListChanges {
        ListChanges::new(self.clone())
    }

    /// Takes back the change with this id, whichever process made it.
    pub fn undo(&self, id: impl Into<String>) -> Undo<Host> {
        Undo::new(self.clone(), id.into())
    }

    /// Deletes for good what reverts and undos of this change have set aside.
    pub fn drop_set_aside(&self, id: impl Into<String>) -> DropSetAside<Host> {
        DropSetAside::new(self.clone(), id.into())
    }
}

impl Client {
    /// One change, rolled out over aliases or patterns such as `web*`. The first host goes alone,
    /// and after a failure no further host starts. Those that have passed keep the change, unless it is
    /// [all or nothing](Change::all_or_nothing).
    ///
    /// ```no_run
    /// # async fn run(client: sshops::Client) -> sshops::Result<()> {
    /// let rollout = client.change(["web*"])
    ///     .upload("/srv/shop/releases/42", "dist")
    ///     .link("/srv/shop/current", "releases/42")
    ///     .run("sudo systemctl restart shop")
    ///     .on_undo("sudo systemctl restart shop")
    ///     .check("curl -fsS localhost/health").check_for(std::time::Duration::from_secs(30))
    ///     .if_changed()
    ///     .all_or_nothing()
    ///     .await?;
    /// assert!(rollout.succeeded());
    /// # Ok(()) }
    /// ```
    pub fn change(&self, hosts: impl IntoIterator<Item = impl Into<String>>) -> Change<Hosts> {
        Change::new(Hosts::new(self, hosts))
    }

    /// Takes back the change with this id on each of the hosts that has it.
    pub fn undo(
        &self,
        hosts: impl IntoIterator<Item = impl Into<String>>,
        id: impl Into<String>,
    ) -> Undo<Hosts> {
        Undo::new(Hosts::new(self, hosts), id.into())
    }

    /// As [`Host::drop_set_aside`], on each of the hosts.
    pub fn drop_set_aside(
        &self,
        hosts: impl IntoIterator<Item = impl Into<String>>,
        id: impl Into<String>,
    ) -> DropSetAside<Hosts> {
        DropSetAside::new(Hosts::new(self, hosts), id.into())
    }
}
