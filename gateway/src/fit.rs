//! Cutting a reply down to what a model can read, while it stays JSON of the same shape.

use std::io;

use serde::Serialize;
use serde_json::{Map, Value, json};

/// Leaves room for a note under the 25,000 characters that MCP clients show in full.
pub(crate) const REPLY_BYTES: usize = 24_000;

/// Items are dropped rather than cut below this, which holds a step's record with short payloads.
const SMALLEST_ITEM: usize = 600;
/// Holds an id, or any marker.
const SMALLEST_FIELD: usize = 48;

/// Cuts an object that is too long, and says in its `note` how to get the `rest`.
pub(crate) fn reply(reply: &mut Value, rest: &str) {
    if size(reply) > REPLY_BYTES {
        cut(reply, REPLY_BYTES);
        add_note(reply, &format!("This reply is cut short wherever it says \"[cut:\". {rest}"));
    }
}

fn add_note(reply: &mut Value, note: &str) {
    if let Value::Object(fields) = reply {
        let earlier = fields.get("note").and_then(Value::as_str).map(|text| format!("{text} "));
        fields.insert("note".into(), (earlier.unwrap_or_default() + note).into());
    }
}

/// The length of a value's JSON text, in bytes.
pub(crate) fn size(value: &(impl Serialize + ?Sized)) -> usize {
    struct Counter(usize);
    impl io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut counter = Counter(0);
    serde_json::to_writer(&mut counter, value).map_or(usize::MAX, |()| counter.0)
}

/// Small parts stay whole, and the large ones share what is left of `budget`.
pub(crate) fn cut(value: &mut Value, budget: usize) {
    if size(value) <= budget {
        return;
    }
    let room = budget.saturating_sub(SMALLEST_FIELD);
    match value {
        Value::String(text) => cut_text(text, room),
        Value::Array(items) => cut_items(items, room),
        Value::Object(fields) => cut_fields(fields, room),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

fn cut_text(text: &mut String, room: usize) {
    let mut used = 0;
    let overflow = text.char_indices().find(|(_, character)| {
        used += size(character) - "\"\"".len();
        used > room
    });
    let kept = overflow.map_or(text.len(), |(index, _)| index);
    *text = format!("{}…[cut: {} more bytes]", &text[..kept], text.len() - kept);
}

/// Keeps both ends: the step at which a run failed is its last.
fn cut_items(items: &mut Vec<Value>, room: usize) {
    let (mut front, mut back, mut used) = (0, items.len(), 0);
    while front < back {
        let from_front = front <= items.len() - back;
        let needed = size(&items[if from_front { front } else { back - 1 }]).min(SMALLEST_ITEM) + 1;
        // A lone item is worth keeping in whatever room there is.
        if used + needed > room && (front > 0 || room <= 2 * SMALLEST_FIELD) {
            break;
        }
        used += needed;
        if from_front { front += 1 } else { back -= 1 }
    }
    let holds_objects = items.iter().all(Value::is_object);
    items.drain(front..back);
    let commas = items.len();
    share(items.iter_mut(), room - commas);
    if front < back {
        let marker = format!("[cut: {} more items]", back - front);
        items.insert(front, if holds_objects { json!({ "…": marker }) } else { marker.into() });
    }
}

fn cut_fields(fields: &mut Map<String, Value>, room: usize) {
    let (count, mut used, mut names) = (fields.len(), 0, 0);
    fields.retain(|name, value| {
        let name = size(name) + ":,".len();
        used += name + size(value).min(SMALLEST_FIELD);
        names += if used <= room { name } else { 0 };
        used <= room
    });
    share(fields.values_mut(), room - names);
    if fields.len() < count {
        fields.insert("…".into(), format!("[cut: {} more keys]", count - fields.len()).into());
    }
}

fn share<'a>(parts: impl Iterator<Item = &'a mut Value>, mut room: usize) {
    let mut parts: Vec<_> = parts.map(|part| (size(part), part)).collect();
    parts.sort_by_key(|(size, _)| *size);
    for (left, (_, part)) in (1..=parts.len()).rev().zip(parts) {
        cut(part, room / left);
        room = room.saturating_sub(size(part));
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    fn arbitrary(random: &mut StdRng, depth: u32) -> Value {
        let length = [0, 1, 3, 40][random.random_range(0..4)];
        match random.random_range(0..if depth == 0 { 2 } else { 4 }) {
            0 => random.random::<i64>().into(),
            1 => "a\"\u{0}😀".repeat(length * length / 4).into(),
            2 => (0..length).map(|_| arbitrary(random, depth - 1)).collect(),
            _ => (0..length).map(|key| ("k".repeat(key), arbitrary(random, depth - 1))).collect(),
        }
    }

    #[test]
    fn any_value_ends_within_its_budget() {
        let mut random = StdRng::seed_from_u64(7);
        for _ in 0..200 {
            let mut value = arbitrary(&mut random, 3);
            let budget = random.random_range(SMALLEST_FIELD..4000);
            cut(&mut value, budget);
            assert!(size(&value) <= budget, "{} is over {budget}: {value}", size(&value));
        }
    }

    #[test]
    fn a_long_run_keeps_its_ids_and_its_last_step() {
        let step = |index: u32| json!({ "id": format!("s{index}"), "output": "x".repeat(900) });
        let mut run = json!({ "id": "run", "steps": (0..2000).map(step).collect::<Value>() });
        reply(&mut run, "Ask for more.");
        assert!(run.to_string().len() < 25_000);
        assert_eq!(run["id"], "run");
        assert_eq!(run["steps"].as_array().unwrap().last().unwrap()["id"], "s1999");
        assert!(run["note"].as_str().unwrap().ends_with("Ask for more."));
    }
}
