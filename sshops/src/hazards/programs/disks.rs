//! Programs that overwrite a disk, or destroy a volume or a pool.

use super::invocation::{Effects, Invocation, Stream};
use super::options::Options;
use crate::hazards::hazard::Harm;
use crate::hazards::value::Value;
use crate::remote_path::normalise;
use crate::util::is_listed;

/// How the names in `/dev` start that are no disks.
const NO_DISKS: &str = "nul zero full random urandom std fd/ tty pt console kmsg log shm/ tcp/ udp/ \
                        mqueue/ watchdog lp usb/ serial/ input/ snd/ dsp audio fb vcs clipboard";
const WRITES: &str = "writes over";

/// Whether only the host can say what a word is.
pub(in crate::hazards) fn is_variable(path: &Value) -> bool {
    !path.sketch().starts_with("/dev/") && path.unknowns().next().is_some()
}

/// What writing to `path` does, if it is more than a file.
pub(in crate::hazards) fn written(path: &Value) -> Option<Harm> {
    let text = normalise(&path.sketch());
    if text == "/proc/sysrq-trigger" {
        return Some(Harm::Certain(
            "writes to /proc/sysrq-trigger, which can reboot or halt the host".into(),
        ));
    }
    let is_disk = |name: &str| !NO_DISKS.split_whitespace().any(|start| name.starts_with(start));
    let may_be_disk = text.strip_prefix("/dev/").is_some_and(is_disk)
        || (path.components().len() == 1 && path.unknowns().any(|it| it.is_on_host));
    may_be_disk.then(|| Harm::Device { action: WRITES, path: path.clone() })
}

pub(super) fn examine(it: &Invocation, name: &str, effects: &mut Effects) {
    let options = Options::anywhere(it.arguments(), "");
    let texts = options.texts();
    let says = |words: &str| texts.iter().any(|text| is_listed(text, words));
    let path = |word: &Value| {
        if word.is_empty().is_none() { word.clone().filled() } else { it.path(word) }
    };
    // A label or a size is an operand too, so a word counts only if it looks like a path.
    let devices = |action| {
        let may_be_path =
            |word: &&Value| word.sketch().contains(['/', '.']) || word.literal().is_none();
        let is_in_dev = |word: &&Value| word.sketch().starts_with("/dev/");
        let named = Vec::from_iter(options.operands.iter().filter(is_in_dev));
        let named = if named.is_empty() {
            Vec::from_iter(options.operands.iter().rfind(may_be_path))
        } else {
            named
        };
        Vec::from_iter(named.into_iter().map(|word| Harm::Device { action, path: path(word) }))
    };
    let writes =
        |words: &[Value]| Vec::from_iter(words.iter().filter_map(|word| written(&path(word))));
    let destroys = |what: &str, from: usize| {
        let names = texts.get(from..).unwrap_or_default().join(" ");
        vec![Harm::Certain(format!("{what} {names}. What it holds was not measured"))]
    };
    let first = texts.first().map_or("", String::as_str);
    effects.harms.extend(match name {
        _ if name.starts_with("mkfs") || is_listed(name, "mke2fs mkdosfs mkntfs mkswap newfs") => {
            let only_shows = options.has("-n") && (name == "mke2fs" || name.starts_with("mkfs.ext"));
            if only_shows { Vec::new() } else { devices("makes a file system on") }
        }
        "dd" => writes(&Vec::from_iter(it.arguments().iter().filter_map(|it| it.strip_prefix("of=")))),
        "tee" | "shred" => {
            let paths = options.operands.iter().filter(|word| !is_variable(word));
            effects.written.extend(options.operands.iter().map(|word| it.path(word)));
            writes(&Vec::from_iter(paths.cloned()))
        }
        "cp" => writes(options.operands.last().filter(|it| !is_variable(it)).cloned().as_slice()),
        "ddrescue" => writes(options.operands.get(1).cloned().as_slice()),
        "wipefs" if options.has("-a -o --all --offset") && !options.has("-n --no-act") => devices("wipes"),
        "blkdiscard" => devices("wipes"),
        "badblocks" if options.has("-w") => devices("wipes"),
        "nvme" if says("format sanitize") => devices("wipes"),
        "cryptsetup" if says("luksFormat erase luksErase") => devices("wipes"),
        "pvcreate" | "pvremove" => devices("wipes"),
        "mdadm" if options.has("-C --create --zero-superblock") => devices("wipes"),
        "sgdisk" if options.has("-Z -z -o -d --zap --zap-all --clear --delete") => devices("repartitions"),
        "parted" if says("mklabel mktable rm") => devices("repartitions"),
        "sfdisk" if !options.has("-l -d -J -s -F -V -n -g --list --dump --json --list-free --verify --no-act --show-size") => {
            devices("repartitions")
        }
        "fdisk" | "gdisk" if matches!(&it.input, Stream::Text(keys) if keys.sketch().contains('w')) => devices("repartitions"),
        "lvremove" | "vgremove" | "lvreduce" if options.has("-t -h --test") => Vec::new(),
        "lvremove" => destroys("destroys the logical volume", 0),
        "lvreduce" if !options.has("-r --resizefs") => destroys("cuts the end off the logical volume", texts.len().saturating_sub(1)),
        "vgremove" => destroys("destroys the volume group", 0),
        "zpool" if first == "destroy" => destroys("destroys the pool", 1),
        "zpool" if first == "create" && options.has("-f") => devices("makes a pool on"),
        "zfs" if first == "destroy" && !options.has("-n") => destroys("destroys the dataset", 1),
        "btrfs" if first.starts_with("su") && texts.get(1).is_some_and(|it| it.starts_with("del")) => {
            destroys("destroys the subvolume", 2)
        }
        _ => Vec::new(),
    })
}
