//! Fails if the gateway's modules import one another in a cycle.
//!
//! A directory counts as one module for everything outside it. A parent depends on the children
//! that it declares, so a child that imports from a parent is a cycle too.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// A module's path from the crate's root, and its source.
type Sources = BTreeMap<Vec<String>, String>;

#[test]
fn modules_depend_only_downwards() {
    let mut sources = Sources::new();
    read_sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[], &mut sources);
    assert!(sources.len() > 50, "the sources were not found");
    assert_eq!(cyclic_imports(&sources), [""; 0]);
}

#[test]
fn each_kind_of_cycle_is_found() {
    for (child, expected) in [
        ("use crate::c::C;", &[][..]),
        ("use super::Shared;", &["a::child -> a"]),
        ("use crate::{c, b::{self, B}};", &["a -> b", "b -> a"]),
        ("fn f() { crate::b::f() }", &["a -> b", "b -> a"]),
    ] {
        let files = [("a", ""), ("a/child", child), ("b", "use crate::a::A;"), ("c", "")];
        let module = |path: &str| path.split('/').map(str::to_owned).collect();
        let sources = files.map(|(path, text)| (module(path), text.to_owned())).into();
        assert_eq!(cyclic_imports(&sources), expected, "{child}");
    }
}

fn read_sources(directory: &Path, module: &[String], sources: &mut Sources) {
    for entry in fs::read_dir(directory).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_string_lossy().into_owned();
        let mut module = module.to_vec();
        module.extend((name != "mod" && name != "lib").then_some(name));
        if path.is_dir() {
            read_sources(&path, &module, sources);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            sources.insert(module, fs::read_to_string(path).unwrap());
        }
    }
}

fn cyclic_imports(sources: &Sources) -> Vec<String> {
    let mut edges = BTreeSet::new();
    let mut cyclic = Vec::new();
    for (from, source) in sources {
        for mut to in imports(from, source) {
            while !to.is_empty() && !sources.contains_key(&to) {
                to.pop();
            }
            let shared = from.iter().zip(&to).take_while(|(left, right)| left == right).count();
            if shared < from.len() && shared < to.len() {
                edges.insert((from[..=shared].join("::"), to[..=shared].join("::")));
            } else if shared < from.len() {
                cyclic.push(format!("{} -> {}", from.join("::"), to.join("::")));
            }
        }
    }
    // An edge can be part of a cycle only if one edge leads to it and another leads on from it.
    while let Some(edge) = edges.iter().find(|(from, to)| {
        !edges.iter().any(|(next, _)| next == to) || !edges.iter().any(|(_, last)| last == from)
    }) {
        edges.remove(&edge.clone());
    }
    cyclic.extend(edges.iter().map(|(from, to)| format!("{from} -> {to}")));
    cyclic
}

/// Every path that starts with `crate` or `super`, outside comments and inline tests.
fn imports(module: &[String], source: &str) -> Vec<Vec<String>> {
    let lines = source.lines().take_while(|line| *line != "mod tests {");
    let code: String = lines.filter(|line| !line.trim().starts_with("//")).collect();
    let starts = code.match_indices("crate::").chain(code.match_indices("super::"));
    let mut paths = Vec::new();
    for (start, _) in starts.filter(|(start, _)| !code[..*start].ends_with("::")) {
        read_tree(&mut &code[start..], module.to_vec(), &mut paths);
    }
    paths
}

/// Consumes a path such as `a::{b, c::D}` from `text`, and adds each of its leaves to `paths`.
fn read_tree(text: &mut &str, mut path: Vec<String>, paths: &mut Vec<Vec<String>>) {
    *text = text.trim_start();
    if text.starts_with('{') {
        while !text.starts_with('}') {
            *text = text[1..].trim_start();
            if !text.starts_with('}') {
                read_tree(text, path.clone(), paths);
                *text = &text[text.find([',', '}']).unwrap()..];
            }
        }
        *text = &text[1..];
        return;
    }
    let end = text.find(|letter: char| !letter.is_alphanumeric() && letter != '_');
    let (name, rest) = text.split_at(end.unwrap_or(text.len()));
    match name {
        "crate" => path.clear(),
        "super" => path.truncate(path.len() - 1),
        _ => path.push(name.to_owned()),
    }
    *text = rest.strip_prefix("::").unwrap_or(rest);
    if rest.starts_with("::") { read_tree(text, path, paths) } else { paths.push(path) }
}
