//! Fields, and buttons that post.

use maud::{Markup, Render, html};

pub fn hidden(name: &str, value: impl Render) -> Markup {
    html! { input type="hidden" name=(name) value=(value); }
}

pub fn field(label: &str, hint: &str, control: Markup) -> Markup {
    html! {
        div.field {
            label { span { (label) } (control) }
            @if !hint.is_empty() { p.hint { (hint) } }
        }
    }
}

pub fn text_area(name: &str, text: &str) -> Markup {
    let rows = text.lines().map(|line| 1 + line.len() / 48).sum::<usize>().clamp(1, 18);
    // A parser drops the first line break of a textarea.
    html! { textarea name=(name) rows=(rows) spellcheck="false" { "\n" (text) } }
}

/// A button that opens a confirmation dialog. It belongs inside the form that the dialog submits.
pub struct Confirm<'a> {
    /// Unique in the page.
    pub id: &'a str,
    pub label: &'a str,
    pub class: &'a str,
    pub question: &'a str,
}

impl Confirm<'_> {
    pub fn ask(&self, consequences: Markup, answers: Markup) -> Markup {
        html! {
            button class=(self.class) type="button" popovertarget=(self.id) { (self.label) }
            div.dialog id=(self.id) popover role="dialog" aria-label=(self.question) {
                h2 { (self.question) }
                (consequences)
                div.actions {
                    button type="button" popovertarget=(self.id) popovertargetaction="hide" autofocus { "Not now" }
                    (answers)
                }
            }
        }
    }
}

/// A button that asks for confirmation and posts `remove` to the same page. `row` makes its id
/// unique.
pub fn remove_button(row: usize, verb: &str, name: &str, value: &str, consequence: &str) -> Markup {
    let (id, question) = (format!("remove-{row}"), format!("{verb} {name}?"));
    let confirm = Confirm { id: &id, label: verb, class: "small", question: &question };
    html! {
        form method="post" {
            (confirm.ask(html! { p { (consequence) } }, html! { button.danger name="remove" value=(value) { "Yes, " (verb.to_lowercase()) } }))
        }
    }
}
