//! Turns a module into a function, so that its body can run again without being compiled again.
//! QuickJS itself is asked what is syntax and what is only text.

use std::sync::LazyLock;

use regex::Regex;
use rquickjs::context::intrinsic::{Eval, RegExpCompiler};
use rquickjs::{Context, Module, Runtime};

use super::watchdog;

const KEYWORD: &str = "export";

/// Each `export` costs a compilation of the whole source. This bounds them all, in bytes.
const MAX_COMPILED_BYTES: usize = 512 << 10;

static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?-u)\bexport\s+(?:const|let|var|class|(?:async\s+)?function)\s+([\w$]+)";
    Regex::new(pattern).expect("the pattern is valid")
});

/// The source of an async function that evaluates the module and returns its `code`, with every
/// line where it was. It does not compile if the module uses other forms of `export`.
pub(super) fn as_function(module: &str) -> Option<String> {
    let candidates: Vec<_> = DECLARATION.captures_iter(module).collect();
    let context = Context::custom::<(Eval, RegExpCompiler)>(&Runtime::new().ok()?).ok()?;
    let compiles = |text: &str| {
        watchdog::restart();
        context.with(|ctx| {
            Module::declare(ctx.clone(), "check", text).map_err(|_| ctx.catch()).is_ok()
        })
    };
    // Text that compiles as a module is balanced, so it cannot break out of the wrapping function.
    if candidates.len() * module.len() > MAX_COMPILED_BYTES || !compiles(module) {
        return None;
    }
    let mut body = module.to_owned();
    let mut exports_code = false;
    for candidate in candidates {
        let start = candidate.get(0)?.start();
        let keyword = start..start + KEYWORD.len();
        let mut damaged = module.to_owned();
        damaged.replace_range(keyword.clone(), "@");
        if !compiles(&damaged) {
            body.replace_range(keyword, ";     ");
            exports_code |= &candidate[1] == "code";
        }
    }
    exports_code.then(|| format!("(async function () {{{body}\n;return code }})"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_real_exports_are_removed() {
        let module = "// export const a\nconst b = `export let c`;\nexport const code = () => b;";
        let function = as_function(module).unwrap();
        assert!(
            function.contains("// export const a\nconst b = `export let c`;\n;      const code")
        );
    }

    #[test]
    fn what_is_not_a_module_that_declares_code_is_left_alone() {
        for module in [
            "const code = () => 'export const code';",
            "export const other = 1; const code = () => 1;",
            "export const code = 1 }); let kept; (function () {",
            "import fs from 'fs'; export const code = () => 1;",
        ] {
            assert_eq!(as_function(module), None, "{module}");
        }
    }
}
