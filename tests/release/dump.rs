//! All that a Redis holds, as text that can be reviewed and loaded again.
//!
//! A key begins with a line of its type, its name and, if it expires, the milliseconds that it had
//! left. Each line after it that begins with a tab is a value, a field and its value, or a member
//! and its score. Tabs separate the words, and a word that would be unclear is a JSON string.

use std::time::Duration;

use crate::RedisServer;

/// Leaves out the keys that will have expired after `age`, which are most of the short-lived ones.
pub async fn write(redis: &RedisServer, age: Duration) -> String {
    let mut keys: Vec<String> = redis.query(&["KEYS", "*"]).await;
    keys.sort();
    let mut text = String::new();
    for key in &keys {
        let kind: String = redis.query(&["TYPE", key]).await;
        match redis.query::<i64>(&["PTTL", key]).await {
            -1 => text += &line(&[&kind, key]),
            left if i128::from(left) > age.as_millis().cast_signed() => {
                text += &line(&[&kind, key, &left.to_string()]);
            }
            _ => continue,
        }
        let (command, words_in_line): (&[&str], _) = match kind.as_str() {
            "string" => (&["MGET", key], 1),
            "list" => (&["LRANGE", key, "0", "-1"], 1),
            "hash" => (&["HGETALL", key], 2),
            "zset" => (&["ZRANGE", key, "0", "-1", "WITHSCORES"], 2),
            other => panic!("{key} is a {other}, which a dump cannot hold yet"),
        };
        let words: Vec<String> = redis.query(command).await;
        let mut rows: Vec<_> = words.chunks(words_in_line).collect();
        if kind == "hash" {
            rows.sort();
        }
        text.extend(rows.into_iter().map(|row| format!("\t{}", line(row))));
    }
    text
}

/// Loads a dump as it would be once `age` has passed.
pub async fn load(redis: &RedisServer, text: &str, age: Duration) {
    let mut lines = text.lines().peekable();
    while let Some(heading) = lines.next() {
        let heading = words(heading);
        let (kind, key) = (heading[0].as_str(), heading[1].as_str());
        let command = match kind {
            "string" => "SET",
            "list" => "RPUSH",
            "hash" => "HSET",
            "zset" => "ZADD",
            other => panic!("{key} has the unknown type {other}"),
        };
        let mut values = Vec::new();
        while let Some(row) = lines.next_if(|line| line.starts_with('\t')) {
            let mut row = words(&row[1..]);
            if kind == "zset" {
                row.reverse();
            }
            values.append(&mut row);
        }
        let values = values.iter().map(String::as_str);
        redis.query::<()>(&[command, key].into_iter().chain(values).collect::<Vec<_>>()).await;
        if let Some(left) = heading.get(2) {
            let left = Duration::from_millis(left.parse().expect("a time to live")) - age;
            redis.query::<()>(&["PEXPIRE", key, &left.as_millis().to_string()]).await;
        }
    }
}

fn line(words: &[impl AsRef<str>]) -> String {
    let write = |word: &str| {
        let is_plain = !word.is_empty()
            && word.trim() == word
            && !word.starts_with('"')
            && !word.contains(char::is_control);
        if is_plain { word.to_owned() } else { serde_json::Value::from(word).to_string() }
    };
    words.iter().map(|word| write(word.as_ref())).collect::<Vec<_>>().join("\t") + "\n"
}

fn words(line: &str) -> Vec<String> {
    let read = |word: &str| match word.starts_with('"') {
        true => serde_json::from_str(word).expect("a quoted word is a JSON string"),
        false => word.to_owned(),
    };
    line.split('\t').map(read).collect()
}
