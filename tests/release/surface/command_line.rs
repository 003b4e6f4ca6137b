//! Reads the commands, their arguments and their environment variables out of `flumen -h`.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::{Item, Surface, child};
use crate::Fleet;

/// The start of a flag's or a positional argument's entry. Its description is indented further.
static ENTRY: LazyLock<Regex> = LazyLock::new(|| {
    let flag = r"(?:(?<short>-\w), |    )(?<long>--[\w-]+)(?<value>[ =\[]{1,2}<)?";
    Regex::new(&format!(r"(?m)^  (?:{flag}|(?<bracket>[<\[])[A-Z_]+[>\]])")).expect("it is valid")
});

impl Surface {
    pub(super) async fn add_commands(&mut self, fleet: &Fleet) {
        let mut pending = vec![Vec::<String>::new()];
        while let Some(words) = pending.pop() {
            let arguments: Vec<_> = words.iter().map(String::as_str).chain(["-h"]).collect();
            let help = fleet.cli(&arguments).await.ok();
            self.add_command(format!("command flumen {}", words.join(" ")).trim(), &help);
            pending.extend(subcommands(&help).map(|name| [&words[..], &[name.into()]].concat()));
        }
    }

    /// Adds one command from its short help.
    pub fn add_command(&mut self, command: &str, help: &str) {
        self.add(command, Item::default());
        let usage: Vec<_> = section(help, "Usage:").split_whitespace().collect();
        if usage.contains(&"<COMMAND>") {
            self.add(&child(command, "a subcommand"), Item { required: true, ..Item::default() });
        }
        let starts: Vec<_> = ENTRY.captures_iter(help).collect();
        let ends = ENTRY.find_iter(help).skip(1).map(|next| next.start()).chain([help.len()]);
        let mut positions = 0;
        for (start, end) in starts.iter().zip(ends) {
            let entry: Vec<_> = help[start.get_match().start()..end].split_whitespace().collect();
            let entry = entry.join(" ");
            let mut item = Item::default();
            if let Some(choices) = note(&entry, "[possible values: ") {
                item.values = choices.split(", ").map(Value::from).collect();
            } else {
                let takes_value = start.name("value").or(start.name("bracket")).is_some();
                item.types.insert(if takes_value { "string" } else { "switch" }.into());
            }
            let others = [start.name("short").map(|short| short.as_str()), note(&entry, "[env: ")];
            for name in others.into_iter().flatten() {
                self.add(&child(command, name), item.clone());
            }
            let name = if let Some(long) = start.name("long") {
                item.required = usage.contains(&long.as_str());
                long.as_str().to_owned()
            } else {
                item.required = &start["bracket"] == "<";
                positions += 1;
                format!("argument {positions}")
            };
            self.add(&child(command, &name), item);
        }
    }
}

fn subcommands(help: &str) -> impl Iterator<Item = &str> {
    let names = section(help, "Commands:").lines();
    let names = names.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    names.filter(|name| !["", "help"].contains(name))
}

fn section<'a>(help: &'a str, heading: &str) -> &'a str {
    help.split("\n\n").find_map(|section| section.strip_prefix(heading)).unwrap_or_default()
}

/// What a note such as `[env: NAME=value]` says, without the variable's value.
fn note<'a>(entry: &'a str, opening: &str) -> Option<&'a str> {
    entry.split_once(opening)?.1.split([']', '=']).next()
}
