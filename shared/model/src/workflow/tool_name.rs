//! A workflow's name as an agent's tool.

use super::edits::slug;

const LONGEST: usize = 40;
const CORE_TOOLS: [&str; 5] =
    ["list_workflows", "describe_workflow", "run_workflow", "get_run", "list_runs"];

/// Names to try until one is free: `vip_bonus`, `vip_bonus_2` and so on, without end.
pub fn tool_name_candidates(name: &str) -> impl Iterator<Item = String> + use<> {
    let stem = slug(name).unwrap_or_else(|| "workflow".to_owned());
    std::iter::once(String::new())
        .chain((2_u64..).map(|number| format!("_{number}")))
        .map(move |suffix| {
            let stem = &stem[..stem.len().min(LONGEST - suffix.len())];
            format!("{}{suffix}", stem.trim_end_matches('_'))
        })
        .filter(|name| !CORE_TOOLS.contains(&name.as_str()))
}
