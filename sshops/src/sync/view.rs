//! Whether a path means to a shell what it does to SFTP, and both act as one user. A mount's number
//! differs between namespaces, and its path between roots. Only Linux shows those.

use bytes::Bytes;

use super::remote::Remote;

const MOUNT_TABLE: &str = "/proc/self/mountinfo";
/// What `show_view` in `courier.sh` may print.
pub(super) const MOST: usize = 16 << 10;

pub(super) struct View {
    /// The start of the mount table.
    table: Bytes,
    ids: (u32, u32),
}

pub(super) async fn of_sftp(host: &Remote) -> Option<View> {
    let sftp = host.sftp.unpinned();
    let table = async { sftp.open_to_read_whole(MOUNT_TABLE, 256).await?.read_chunk(0, 256).await };
    let (table, process) = tokio::join!(table, sftp.stat("/proc/self"));
    Some(View { table: table.ok()?, ids: process.ok()?.owner? })
}

impl View {
    /// `shell` has the first line of its mount table, and its ids.
    pub fn is_shown_in(&self, shell: &[u8]) -> bool {
        // The mount's number, its parent's, the device, the source and the mount point.
        let mount = |text: &[u8]| {
            let fields = text.split_inclusive(|&byte| byte == b' ').take(5);
            Vec::from_iter(fields.flatten().copied())
        };
        let (ours, (uid, gid)) = (mount(shell), self.ids);
        ours.iter().filter(|&&byte| byte == b' ').count() == 5
            && ours == mount(&self.table)
            && shell.ends_with(format!("\n{uid}:{gid}\n").as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::View;

    const SHELL: &[u8] = b"21 1 8:1 / /srv/jail/proc rw - proc proc rw\n1000:100\n";

    fn view(table: &'static str, ids: (u32, u32)) -> View {
        View { table: table.into(), ids }
    }

    #[test]
    fn the_same_mount_and_user_are_one_view() {
        assert!(view("21 1 8:1 / /srv/jail/proc rw - pr", (1000, 100)).is_shown_in(SHELL));
    }

    #[test]
    fn a_chroot_shows_in_the_mount_point() {
        assert!(!view("21 1 8:1 / /proc rw - proc proc", (1000, 100)).is_shown_in(SHELL));
    }

    #[test]
    fn a_server_that_runs_as_another_user_has_another_view() {
        assert!(!view("21 1 8:1 / /srv/jail/proc rw - pr", (0, 0)).is_shown_in(SHELL));
    }

    #[test]
    fn no_table_is_no_proof() {
        assert!(!view("", (0, 0)).is_shown_in(b"\n0:0\n"));
    }
}
