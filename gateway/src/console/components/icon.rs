//! Line icons on a grid of 16, by the name of a step type, a trigger type or a status.

use maud::{Markup, html};

pub fn icon(name: &str) -> Markup {
    let path = match name {
        "set" => "M3 6h10M3 10h10",
        "code" => "M5.5 4.5 2 8l3.5 3.5M10.5 4.5 14 8l-3.5 3.5",
        "router" => "M8 2v4c0 3-5 2-5 6v2M8 6c0 3 5 2 5 6v2",
        "loop" => "M13 8a5 5 0 1 1-1.8-3.8M12 1.5v3H9",
        "delay" | "schedule" | "queued" => "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2M8 5v3l2 1.5",
        "wait" | "waiting" => "M6 4v8M10 4v8",
        "stop" => "M4 4h8v8H4z",
        "http" => "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2M2 8h12M8 2c-3 3-3 9 0 12 3-3 3-9 0-12",
        "email" => "M2 4h12v8.5H2zM2 4.5 8 9l6-4.5",
        "platform-action" => "M8 2.5a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5M3 13.5c1-4.5 9-4.5 10 0",
        "leaderboard" => "M3.5 13V8M8 13V3M12.5 13v-3",
        "webhook" | "trigger" => "M9 2 3.5 9H8l-1 5 5.5-7H8z",
        "event-ingest" | "input" => "M8 2v7M5 6.5l3 3 3-3M2.5 10v3.5h11V10",
        "succeeded" => "m3.5 8.5 3 3 6-7",
        "failed" => "m4.5 4.5 7 7M11.5 4.5l-7 7",
        "running" => "M13 8a5 5 0 1 1-5-5",
        "cancelled" | "skipped" => "M4 8h8",
        "simulated" | "mocked" => "M2.5 9c2-5 3.5-2 5.5-1s3.5 4 5.5-1",
        "warning" => "M8 2.5 14 13H2zM8 6.5V9M8 11v.1",
        _ => "M8 3l5 5-5 5-5-5z",
    };
    html! { svg.icon viewBox="0 0 16 16" aria-hidden="true" { path d=(path) {} } }
}
