//! The imports of `src/` run one way, between folders and between files. See docs/architecture.md.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

/// A folder imports only from those in earlier rows.
const LAYERS: &[&[&str]] = &[
    &["model"],
    &["kubernetes"],
    &["history"],
    &["predict"],
    &["report"],
    &["simulate"],
    &["reconcile"],
    &["source"],
    &["engine"],
    &["present"],
    &["net"],
    &["notify", "webhook"],
    &["metrics"],
    &["web"],
    &["actions"],
    &["cli"],
];

/// Such as `["report", "pools", "sample"]`.
type Module = Vec<String>;

/// The code of each module, without its comments and tests.
fn read_modules(folder: &Path, parent: &Module, modules: &mut BTreeMap<Module, String>) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        let module = if name == "mod" { parent.clone() } else { [parent.clone(), vec![name.to_owned()]].concat() };
        if matches!(name, "tests" | "testing" | "any_order" | "simulation" | "main") {
            continue;
        } else if path.is_dir() {
            read_modules(&path, &module, modules);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = fs::read_to_string(&path).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests").next().unwrap().lines();
            modules.insert(module, code.filter(|line| !line.trim().starts_with("//")).collect::<Vec<_>>().join("\n"));
        }
    }
}

/// Expands the tree at the start of `text`, such as `a::{b, c::d}`, into paths. Returns the rest of the text.
fn expand<'a>(text: &'a str, prefix: &[String], paths: &mut Vec<Vec<String>>) -> &'a str {
    if let Some(mut rest) = text.strip_prefix('{') {
        while !rest.trim_start().starts_with('}') {
            rest = expand(rest.trim_start(), prefix, paths);
            rest = rest[rest.find([',', '}']).unwrap()..].trim_start_matches(',');
        }
        return &rest.trim_start()[1..];
    }
    let (name, rest) = text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len()));
    let path = [prefix, &[name.to_owned()]].concat();
    match rest.strip_prefix("::") {
        Some(rest) => expand(rest, &path, paths),
        None => {
            paths.push(path);
            rest
        }
    }
}

fn defines(code: &str, name: &str) -> bool {
    let declares = |line: &str| {
        let words: Vec<_> =
            line.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).collect();
        let kinds = ["struct", "enum", "fn", "const", "type", "trait", "named_enum", "macro_rules"];
        !line.starts_with(' ') && words.windows(2).any(|pair| kinds.contains(&pair[0]) && pair[1] == name)
    };
    code.lines().any(declares) || code.contains(&format!("\n    {name} {{\n")) && code.contains("named_enum!(")
}

/// The module in which the item at `path` is written, looking through a folder's re-exports.
fn defining_module(path: &[String], modules: &BTreeMap<Module, String>) -> Option<Module> {
    let length = (1..=path.len()).rev().find(|length| modules.contains_key(&path[..*length]))?;
    let (module, name) = (&path[..length], path.get(length).map_or("", |name| name));
    // Such as `use super::last_known`, which imports a whole file.
    if name.is_empty() || name == "self" {
        return Some(module.to_vec());
    }
    let within = modules.iter().filter(|(other, _)| other.starts_with(module));
    let found = within.filter(|(_, code)| defines(code, name)).min_by_key(|(other, _)| other.len());
    found.map(|(module, _)| module.clone()).or_else(|| (length == 1).then(|| module.to_vec()))
}

fn imports() -> BTreeMap<Module, BTreeSet<Module>> {
    let mut modules = BTreeMap::new();
    read_modules(Path::new("src"), &Vec::new(), &mut modules);
    let imports_of = |module: &Module, code: &str| {
        let mut paths = Vec::new();
        for (root, prefix) in [("crate::", &module[..0]), ("super::", &module[..module.len() - 1])] {
            for rest in code.split(root).skip(1) {
                expand(rest, prefix, &mut paths);
            }
        }
        let named = paths.iter().filter_map(|path| defining_module(path, &modules));
        let children = modules.keys().filter(|other| other[..other.len() - 1] == module[..]).cloned();
        // A folder's own name, as in `use crate::model::*`, says nothing about which file is meant.
        named
            .filter(|other| {
                other != module && (other.len() > 1 || other[0] != module[0] || defines_items(&modules[other]))
            })
            .chain(children)
            .collect()
    };
    modules.iter().map(|(module, code)| (module.clone(), imports_of(module, code))).collect()
}

/// Whether a `mod.rs` has more than declarations and re-exports.
fn defines_items(code: &str) -> bool {
    code.contains("fn ") || code.contains("struct ")
}

#[test]
fn a_folder_imports_only_from_those_above_it() {
    let row = |folder: &str| LAYERS.iter().position(|row| row.contains(&folder)).expect("a folder that LAYERS lists");
    for (module, imported) in imports() {
        for other in imported.iter().filter(|other| other[0] != module[0]) {
            let is_allowed = if module[0] == "source" { other[0] == "model" } else { row(&other[0]) < row(&module[0]) };
            assert!(is_allowed, "{} imports {}", module.join("::"), other.join("::"));
        }
    }
}

#[test]
fn no_files_import_each_other() {
    let mut imports = imports();
    assert!(imports.values().map(BTreeSet::len).sum::<usize>() > 2 * imports.len(), "the imports were not found");
    // Taking away files that import none of the rest, or that none of the rest imports, leaves the circles.
    loop {
        let before = imports.clone();
        imports.retain(|module, imported| {
            imported.iter().any(|other| before.contains_key(other)) && before.values().any(|of| of.contains(module))
        });
        if imports.len() == before.len() {
            break;
        }
    }
    assert_eq!(Vec::from_iter(imports.keys().map(|module| module.join("::"))), [""; 0]);
}
