//! The tutorial, followed from its first command to its last.

use super::*;

/// Chooses Approve on the console's Approvals page.
async fn approve(api: &Api, prompt: &str) {
    let browser = Browser::sign_in(api).await;
    let inbox = eventually("the approval in the console", async || {
        Some(browser.get("/approvals").await.text).filter(|inbox| inbox.contains(prompt))
    })
    .await;
    let action = inbox.split('"').find(|value| value.ends_with("/signal")).unwrap();
    let form = [("nodeId", "answer"), ("loopPath", "[]"), ("approved", "true")];
    let reply = browser.act(action, &form).await;
    assert!(reply.status < 400, "{reply:?}");
}

#[tokio::test]
async fn a_reader_pays_repairs_a_run_and_approves_after_a_restart() {
    let tutorial = page("docs/tutorial.md");
    let mut blocks = code_blocks(&tutorial, "sh").into_iter();
    let mut next = || blocks.next().expect("the tutorial has more commands");
    let terminal = Terminal::open();

    assert_eq!(next(), "flumen dev\n");
    let mut dev = Dev::start(&[]).await;
    assert_has(&terminal.paste(&dev, next()).await.ok(), &["created, draft"]);
    terminal.paste(&dev, next()).await.ok();
    let dry_run = terminal.paste(&dev, next()).await.ok();
    assert_has(&dry_run, &["simulated", "Hello Ann, you now have 20 coins."]);

    assert_has(&terminal.paste(&dev, next()).await.ok(), &[r#""status":"succeeded""#, ".eml"]);
    assert_has(&terminal.paste(&dev, next()).await.ok(), &[r#""duplicate":true"#]);
    assert_eq!(coins(&dev.api, "ann@example.com").await, 20);

    let failed = terminal.paste(&dev, next()).await;
    assert_eq!(failed.code, Some(3), "{failed:?}");
    assert_has(&failed.stdout, &["REFERENCE_MISSING"]);
    assert_eq!(coins(&dev.api, "ann@example.com").await, 25);
    let repaired = terminal.paste(&dev, next()).await.ok();
    assert_eq!(repaired.matches("total_coins").count(), 2, "{repaired}");

    terminal.paste(&dev, next()).await.ok();
    assert_eq!(next(), "flumen dev\n");
    dev.signal(Signal::SIGINT);
    dev.exited().await;
    dev.restart().await;
    assert_eq!(coins(&dev.api, "ann@example.com").await, 25);
    approve(&dev.api, "Give 500 coins to ann@example.com?").await;
    terminal.paste(&dev, next()).await.ok();
    assert_eq!(coins(&dev.api, "ann@example.com").await, 525);

    let files = fs::read_dir(dev.data_dir.join("mail")).unwrap();
    let mail: Vec<_> =
        files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    assert_eq!(mail.len(), 3);
    assert_has(
        &mail.concat(),
        &["Ann, you now have 20 ", "there, you now have 25 ", "there, you now have 525 "],
    );
    assert_eq!(blocks.next(), None, "the test leaves out some of the tutorial's commands");
}
