//! The documentation tools.

use flumen_tests::*;

#[tokio::test]
async fn a_docs_token_reads_the_manual_and_does_nothing_else() {
    let fleet = Fleet::builder().workers(0).start().await;
    let reader = fleet.key(TENANT, "apiDocs").await;
    let docs = reader.mcp(DOCS_MCP);
    assert_eq!(docs.tools().await.len(), 3);

    let found =
        docs.call("search_docs", json!({ "query": "Stripe webhook signatures" })).await.ok();
    let (page, section) = (&found["results"][0]["page"], &found["results"][0]["section"]);
    assert_eq!((page, section), (&json!("triggers.md"), &json!("Signatures")));
    let read = docs.call("read_doc", json!({ "page": page, "section": section })).await;
    assert!(read.text.contains("Stripe-Signature"));
    let misspelt = docs.call("read_doc", json!({ "page": "trigger.md" })).await;
    assert!(misspelt.refused("NOT_FOUND").to_string().contains("triggers.md"));

    let (mut text, mut offset) = (String::new(), json!(0));
    while !offset.is_null() {
        let mut part =
            docs.call("read_doc", json!({ "page": "openapi.json", "offset": offset })).await;
        assert!(part.text.len() < 25_000);
        text += part.json["text"].as_str().unwrap();
        offset = part.json["nextOffset"].take();
    }
    assert_eq!(text.parse::<Value>().unwrap(), reader.get("/openapi.json").await.ok());

    for endpoint in [BUILDER_MCP, AGENTS_MCP] {
        reader
            .mcp(endpoint)
            .rpc("tools/list", json!({}))
            .await
            .refused(403, "API_KEY_PERMISSION_DENIED");
    }
    reader.get(WORKFLOWS).await.refused(403, "API_KEY_PERMISSION_DENIED");
}
