//! A module imports only from its own group in `src/lib.rs`, and from those above it.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

#[test]
fn no_module_imports_from_a_group_below_its_own() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let library = fs::read_to_string(source.join("lib.rs")).unwrap();
    let mut groups = HashMap::new();
    for (group, lines) in library.split("\n\n").enumerate() {
        groups
            .extend(lines.lines().filter_map(|line| Some((line.strip_prefix("pub mod ")?.strip_suffix(';')?, group))));
    }
    let mut imports = 0;
    for (module, group) in &groups {
        for file in files(source.join(module)) {
            for rest in fs::read_to_string(&file).unwrap().split("crate::").skip(1) {
                let path = if rest.starts_with('{') { rest.split(';').next() } else { words(rest).next() };
                for used in words(path.unwrap()).filter(|word| groups.contains_key(word)) {
                    assert!(groups[used] <= *group, "{} imports `{used}`", file.display());
                    imports += 1;
                }
            }
        }
    }
    assert!(imports > groups.len(), "the sources were not found");
}

fn files(module: PathBuf) -> Vec<PathBuf> {
    let file = Some(module.with_extension("rs")).filter(|file| file.is_file());
    let below = fs::read_dir(module).into_iter().flatten().flat_map(|entry| files(entry.unwrap().path()));
    below.chain(file).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_')
}
