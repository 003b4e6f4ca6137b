//! Joins each Lua script with its includes, and writes the results to `OUT_DIR/lua`.
//!
//! `src/AREA/lua/NAME.lua` becomes the script `AREA/NAME`. The comment at the top of a script or an
//! include names what it needs, as in `-- include: clock, changes`. Each name is looked up in
//! `src/AREA/lua/includes` and then in `src/lua/includes`. An include appears once in a script,
//! before the first file that needs it.
//!
//! Redis gets each script without the definitions that it does not use, from `OUT_DIR/trimmed`. Lua
//! makes every function anew at each call, and allows only 200 locals.
//!
//! `.ci/lint_lua.py` compiles this file by itself, so it may use only the standard library.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs, io};

/// Every key that a script touches begins with `PREFIX`, which holds the hash tag.
const PRELUDE: &str = "local PREFIX = KEYS[1]\n";

fn main() -> ExitCode {
    println!("cargo::rerun-if-changed=src");
    let output = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    let outputs = ["lua", "trimmed"].map(|name| output.join(name));
    // A script that was deleted must not live on from an earlier build.
    outputs.iter().for_each(|output| drop(fs::remove_dir_all(output)));
    match assemble_directory(Path::new("src"), &outputs) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("Cannot assemble the Lua scripts: {error}");
            ExitCode::FAILURE
        }
    }
}

fn assemble_directory(directory: &Path, outputs: &[PathBuf; 2]) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let (path, name) = (entry.path(), entry.file_name());
        if name == "lua" {
            assemble_directory(&path, outputs)?;
        } else if path.is_dir() && name != "includes" {
            assemble_directory(&path, &outputs.each_ref().map(|output| output.join(&name)))?;
        } else if path.extension().is_some_and(|extension| extension == "lua") {
            let mut script = Assembly { text: PRELUDE.into(), done: Vec::new(), open: Vec::new() };
            script.append(path)?;
            for (output, text) in outputs.iter().zip([&script.text, &without_unused(&script.text)])
            {
                fs::create_dir_all(output)?;
                fs::write(output.join(&name), text)?;
            }
        }
    }
    Ok(())
}

struct Assembly {
    text: String,
    /// The files that are in `text` already.
    done: Vec<PathBuf>,
    /// The chain of files that led to the current one, starting with the script.
    open: Vec<PathBuf>,
}

impl Assembly {
    fn append(&mut self, file: PathBuf) -> io::Result<()> {
        if self.done.contains(&file) {
            return Ok(());
        }
        if self.open.contains(&file) {
            let chain = self.open.iter().chain([&file]).map(|file| file.display().to_string());
            let chain = chain.collect::<Vec<_>>().join(" -> ");
            return Err(io::Error::other(format!("the includes form a cycle: {chain}")));
        }
        let source = fs::read_to_string(&file)?;
        self.open.push(file.clone());
        for name in declared_includes(&source) {
            self.append(find_include(&file, name)?)?;
        }
        self.open.pop();
        // The marker lets the linter, or a reader of Redis's error, find the source of a line.
        self.text += &format!("-- file: {}\n{}\n", file.display(), source.trim_end());
        self.done.push(file);
        Ok(())
    }
}

/// Blanks each top-level `local` that nothing after it names, so that the lines keep their numbers.
/// So the value of such a `local` must not be there for its side effect.
fn without_unused(script: &str) -> String {
    let mut lines: Vec<_> = script.lines().collect();
    let (mut used, mut end) = (HashSet::new(), lines.len());
    for start in (0..lines.len()).rev() {
        let line = lines[start];
        let begins_statement = line.starts_with(char::is_alphabetic)
            && words(line).next().is_some_and(|first| !["end", "else", "elseif"].contains(&first));
        if !begins_statement {
            continue;
        }
        let declared = line.strip_prefix("local ").and_then(|rest| rest.split(['(', '=']).next());
        let is_needed = declared.is_none_or(|names| {
            words(names.trim_start_matches("function ")).any(|name| used.contains(name))
        });
        for line in lines[start..end].iter_mut().filter(|line| !line.trim_start().starts_with("--"))
        {
            if is_needed { used.extend(words(line)) } else { *line = "" }
        }
        end = start;
    }
    lines.join("\n")
}

fn words(code: &str) -> impl Iterator<Item = &str> {
    code.split(|letter: char| !letter.is_alphanumeric() && letter != '_')
        .filter(|it| !it.is_empty())
}

fn declared_includes(source: &str) -> impl Iterator<Item = &str> {
    let header = source.lines().take_while(|line| line.starts_with("--"));
    let lists = header.filter_map(|line| line.strip_prefix("-- include:"));
    lists.flat_map(|list| list.split(',')).map(str::trim)
}

fn find_include(from: &Path, name: &str) -> io::Result<PathBuf> {
    let own = from.ancestors().find(|directory| directory.ends_with("lua"));
    let candidates = own.into_iter().chain([Path::new("src/lua")]);
    let mut candidates = candidates.map(|directory| directory.join(format!("includes/{name}.lua")));
    candidates.find(|candidate| candidate.is_file()).ok_or_else(|| {
        io::Error::other(format!(
            "{} includes `{name}`, but {name}.lua is neither in its area's lua/includes nor in \
             src/lua/includes",
            from.display()
        ))
    })
}
