//! Runs that are too large to read, hold or resume in one piece.

use super::*;

const ADA: &str = "ada@example.com";

/// Follows `nextCursor`, and gives every step.
async fn all_steps(flow: &Flow, id: &str, query: &str) -> Vec<Value> {
    let (mut steps, mut cursor) = (Vec::new(), String::new());
    loop {
        let mut page = flow.get(&format!("/runs/{id}?{query}{cursor}")).await.ok();
        steps.append(page["steps"].as_array_mut().unwrap());
        let Some(next) = page["nextCursor"].as_str() else { return steps };
        cursor = format!("&cursor={next}");
    }
}

#[tokio::test]
async fn a_loop_that_records_more_than_the_limits_pays_exactly_through_a_crash_and_a_resume() {
    const ITEMS: u64 = 2_500;
    let fleet = Fleet::builder().env("FLUMEN_MAX_RUN_RECORD", "256KiB").env("FLUMEN_LEASE", "2s");
    let mut fleet = fleet.env("FLUMEN_MAX_STEP_OUTPUT", "64KiB").start().await;
    put_member(&fleet.api, ADA, 0).await;
    let receiver = Receiver::answering(|_| Answer::status(402));
    let pay = ["a", "b", "c"].map(|id| add_xp(id, ADA, json!(1)));
    let steps =
        json!([each("all", "{{trigger.body}}", 20, json!(pay)), fetch("report", &receiver)]);
    let flow = fleet.api.deploy_steps(steps).await;
    let id = flow.start(Value::from_iter(0..ITEMS)).await;
    until("a part to be paid", async || xp_of(&fleet.api, ADA).await.as_u64() > Some(ITEMS)).await;
    fleet.workers[0].kill();
    fleet.add_worker(&[]).await;
    let failed = flow.finished(&id).await;
    assert_eq!(failed["error"]["nodeId"], "report");

    receiver.answer(|_| Answer::ok());
    let resumed = resume(&flow, &failed).await;
    assert_eq!(
        (&resumed["status"], xp_of(&fleet.api, ADA).await),
        (&json!("succeeded"), json!(3 * ITEMS))
    );
    let id = text(&resumed["id"]);
    assert_eq!(all_steps(&flow, id, "nodeId=b").await.len() as u64, ITEMS);
    assert_eq!(all_steps(&flow, id, "nodeId=all").await[0]["output"]["passes"], ITEMS);
}

#[tokio::test]
async fn a_large_run_is_read_in_pages_and_resumed_in_parts() {
    let fleet = Fleet::start().await;
    let large = Answer::ok().json(rows(600 << 10));
    let (source, receiver) =
        (Receiver::answering(move |_| large.clone()), Receiver::answering(|_| Answer::status(402)));
    let mut steps: Vec<_> = (0..6).map(|number| fetch(&format!("get{number}"), &source)).collect();
    let last = json!({ "type": "http", "options": { "url": receiver.url("/last/{{steps.get5.body[7].id}}") } });
    steps.extend([fetch("report", &receiver), last]);
    let flow = fleet.api.deploy_steps(steps.into()).await;
    let failed = flow.run_with(json!({})).await;
    assert_eq!(step(&failed, "get3")["output"]["body"], rows(600 << 10));
    let one = all_steps(&flow, text(&failed["id"]), "nodeId=report").await;
    assert_eq!((one.len(), &one[0]["outcome"]), (1, &json!("refused")));

    receiver.answer(|_| Answer::ok());
    fleet.cli(&["tenant", "update", TENANT, "--storage", "4MiB"]).await.ok();
    assert_eq!(flow.post("/retries", json!({})).await.ok()["skipped"], 1);
    // The run and its copy are over this quota, which a retry may overdraw.
    fleet.cli(&["tenant", "update", TENANT, "--storage", "6MiB"]).await.ok();
    until("the worker to know the quota", async || {
        flow.post("/test", json!({ "mode": "dry-run" })).await.status == 200
    })
    .await;
    // The retry is not read, because over the quota it may be dropped as soon as it has succeeded.
    super::ask_to_resume(&flow, &failed, false).await.ok();
    await_stat(&flow, "succeeded", 1).await;
    assert_eq!((receiver.requests_to("/last/7").len(), source.count()), (1, 6));
    let staged: Vec<Vec<String>> = fleet.redis.query_all(&["KEYS", "*:staged:*"]).await;
    assert!(staged.concat().is_empty(), "{staged:?}");
}

#[tokio::test]
async fn a_loop_of_many_waits_is_not_read_again_at_each_one() {
    const WAITS: u64 = 300;
    let fleet = Fleet::builder().workers(2).start().await;
    let flow = fleet
        .api
        .deploy_steps(json!([each("all", "{{trigger.body}}", 1, json!([wait("ok")]))]))
        .await;
    let id = flow.start(Value::from_iter(0..WAITS)).await;
    let answer = async |pass: u64| {
        let signal = json!({ "nodeId": "ok", "loopPath": [pass], "data": pass });
        flow.post(&format!("/runs/{id}/signal"), signal).await
    };
    let fields_read = async || {
        let stats: Vec<String> = fleet.redis.query_all(&["INFO", "commandstats"]).await;
        let counts = stats.iter().filter_map(|text| text.split_once("cmdstat_hget:calls="));
        counts.flat_map(|(_, rest)| rest.split(',').next().unwrap().parse::<u64>()).sum::<u64>()
    };
    let mut reads_per_answer = Vec::new();
    for pass in 0..WAITS {
        await_stat(&flow, "waiting", 1).await;
        let before = fields_read().await;
        answer(pass).await.ok();
        reads_per_answer.push(fields_read().await - before);
    }
    let late = &mut reads_per_answer[250..];
    late.sort();
    assert!(late[25] < 200, "{late:?}");
    assert_eq!(flow.finished(&id).await["output"]["results"], Value::from_iter(0..WAITS));
    assert_eq!(answer(3).await.refused(409, "ALREADY_ANSWERED")["answer"], 3);
}

#[tokio::test]
async fn a_loop_that_records_much_between_few_waits_is_not_read_again_at_each_one() {
    const WAITS: u64 = 9;
    let fleet = Fleet::start().await;
    let rows =
        each("rows", "{{trigger.body.rows}}", 1, json!([set("row", json!("{{loop.item}}"))]));
    let all = each("all", "{{trigger.body.waits}}", 1, json!([rows, wait("ok")]));
    let flow = fleet.api.deploy_steps(json!([all])).await;
    let body = json!({ "rows": Value::from_iter(0..1_000), "waits": Value::from_iter(0..WAITS) });
    let id = flow.start(body).await;
    await_stat(&flow, "waiting", 1).await;
    let mut bytes_per_answer = Vec::new();
    for pass in 0..WAITS - 1 {
        let before = fleet.redis.bytes_sent().await;
        let signal = json!({ "nodeId": "ok", "loopPath": [pass], "data": pass });
        flow.post(&format!("/runs/{id}/signal"), signal).await.ok();
        await_stat(&flow, "waiting", 1).await;
        bytes_per_answer.push(fleet.redis.bytes_sent().await - before);
    }
    assert!(bytes_per_answer[7] < 3 * bytes_per_answer[0], "{bytes_per_answer:?}");
}

#[tokio::test]
async fn a_large_reply_is_passed_on_whole_or_in_parts_and_its_secrets_stay_out_of_the_run() {
    const SECRET: &str = "s3cr3t-in-a-large-reply";
    let fleet = Fleet::start().await;
    fleet.api.put("/v1/secrets/TOKEN", json!({ "value": SECRET })).await.ok();
    let reply = json!({ "id": 7, "none": null, "rows": rows(100_000), "echo": SECRET });
    let answer = Answer::ok().body("application/json", format!("{reply:#}"));
    let receiver =
        Receiver::answering(
            move |it| if it.path == "/get" { answer.clone() } else { Answer::ok() },
        );
    let send_json = |id: &str, body: Value| {
        let mut step = post(id, &receiver);
        step["options"]["json"] = body;
        step
    };
    let mut get = fetch("get", &receiver);
    get["options"]["auth"] = json!({ "bearer": "{{secrets.TOKEN}}" });
    let parts = json!({ "a\"b": [1, "{{steps.get.body.rows[2]}}"], "run": "{{trigger.body}}", "id": "{{steps.get.body.id}}" });
    let steps = json!([
        get,
        send_json("whole", json!("{{steps.get.body}}")),
        send_json("parts", parts),
        send_json("none", json!("{{steps.get.body.none}}")),
        send_json("missing", json!(["{{steps.get.body.rowz}}"])),
    ]);
    let run = fleet.api.deploy_steps(steps).await.run_with(json!("mine")).await;

    assert_eq!(receiver.requests_to("/whole")[0].json(), reply);
    let parts = json!({ "a\"b": [1, reply["rows"][2]], "run": "mine", "id": 7 });
    assert_eq!(receiver.requests_to("/parts")[0].json(), parts);
    assert_eq!(step(&run, "parts")["input"]["json"], parts);
    assert_eq!(receiver.requests_to("/none")[0].text(), "");
    assert!(text(&run["error"]["message"]).contains("Did you mean \"rows\"?"), "{}", run["error"]);
    assert!(!run.to_string().contains(SECRET));
}
