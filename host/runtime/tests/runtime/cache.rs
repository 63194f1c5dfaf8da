//! The cache of machine code.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde_json::json;
use witgate_runtime::{LoadError, Options};

use crate::puppet::{Puppet, allowed};

fn start(dir: &Path) -> Option<Puppet> {
    Puppet::new(|config| config.cache_dir = Some(dir.into()))
}

fn entries(dir: &Path) -> Vec<PathBuf> {
    fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// Runs a call in a new runtime, and says whether it left the entry as it was.
fn is_used(dir: &Path, entry: &Path) -> bool {
    // Held open, so that a new entry cannot have the same inode.
    let before = fs::File::open(entry).unwrap();
    let puppet = start(dir).unwrap();
    allowed(puppet.run(&puppet.chain([json!({})]), "fine"));
    fs::metadata(entry).unwrap().ino() == before.metadata().unwrap().ino()
}

#[test]
fn only_an_intact_private_entry_for_the_same_component_is_run() {
    let (dir, other) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let Some(puppet) = start(dir.path()) else { return };
    puppet.chain([json!({})]);
    let [entry] = &entries(dir.path())[..] else { panic!("not one entry") };
    let good = fs::read(entry).unwrap();
    assert!(is_used(dir.path(), entry));

    let loaded = start(other.path())
        .unwrap()
        .runtime
        .load(&wat::parse_str("(component)").unwrap(), Options::default());
    assert!(matches!(loaded, Err(LoadError::WrongWorld(_))));
    let foreign = fs::read(&entries(other.path())[0]).unwrap();
    let mut flipped = good.clone();
    flipped[good.len() / 3] ^= 1;
    for damaged in [flipped, good[..good.len() / 2].into(), foreign] {
        fs::write(entry, damaged).unwrap();
        assert!(!is_used(dir.path(), entry));
    }

    fs::set_permissions(entry, fs::Permissions::from_mode(0o666)).unwrap();
    assert!(!is_used(dir.path(), entry));
    assert!(is_used(dir.path(), entry));
}

#[test]
fn a_folder_that_others_can_write_to_is_not_used() {
    let dir = tempfile::tempdir().unwrap();
    fs::set_permissions(dir.path(), fs::Permissions::from_mode(0o777)).unwrap();
    let Some(puppet) = start(dir.path()) else { return };
    allowed(puppet.run(&puppet.chain([json!({})]), "fine"));
    assert_eq!(entries(dir.path()), [] as [PathBuf; 0]);
}
