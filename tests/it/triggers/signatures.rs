//! Senders that have no key, and sign.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flumen_tests::*;
use hmac::{Hmac, Mac};
use sha2::Sha256;

use super::{echo, poll};

const SECRET: &str = "whsec_c2lnbmluZy1zZWNyZXQtZm9yLXRlc3Rz";
const BODY: &str = "{ \"id\" :\t7,\n\n \"note\":\"caf\\u00e9\" } ";

fn signed_headers(scheme: &str) -> Vec<(&'static str, String)> {
    let mac = |key: &[u8], text: String| {
        Hmac::<Sha256>::new_from_slice(key).unwrap().chain_update(text).finalize().into_bytes()
    };
    let now = jiff::Timestamp::now().as_second();
    match scheme {
        "github" => {
            let signature = hex::encode(mac(SECRET.as_bytes(), BODY.into()));
            vec![("x-hub-signature-256", format!("sha256={signature}"))]
        }
        "stripe" => {
            let signature = hex::encode(mac(SECRET.as_bytes(), format!("{now}.{BODY}")));
            vec![("stripe-signature", format!("t={now},v1={signature}"))]
        }
        _ => {
            let key = STANDARD.decode(&SECRET["whsec_".len()..]).unwrap();
            let signature = STANDARD.encode(mac(&key, format!("msg_1.{now}.{BODY}")));
            vec![
                ("webhook-signature", format!("v1,{signature}")),
                ("webhook-id", "msg_1".into()),
                ("webhook-timestamp", now.to_string()),
            ]
        }
    }
}

#[tokio::test]
async fn a_signed_body_is_one_run_and_a_changed_one_is_none() {
    let fleet = Fleet::start().await;
    fleet.api.put("/v1/secrets/SIGNING", json!({ "value": SECRET })).await.ok();
    let stranger = fleet.api.with_key("");
    let schemes = [("github", SECRET), ("stripe", "{{secrets.SIGNING}}"), ("standard", SECRET)];
    for (scheme, secret) in schemes {
        let options = json!({ "signature": { "scheme": scheme, "secret": secret } });
        let flow = echo(&fleet.api, "webhook", options).await;
        let headers = signed_headers(scheme);
        let deliver = |headers: &[(&str, String)], body: &str| {
            let request = stranger.request(Method::POST, &format!("/v1/hooks/{}", flow.id));
            let request = request.header("content-type", "application/json").body(body.to_owned());
            send(
                headers.iter().fold(request, |request, (name, value)| request.header(*name, value)),
            )
        };
        deliver(&headers, &BODY.replace('7', "8")).await.refused(401, "UNAUTHORIZED");
        deliver(&[], BODY).await.refused(401, "UNAUTHORIZED");
        let accepted = deliver(&headers, BODY).await.ok();
        assert_eq!(flow.runs().await.len(), 1, "{scheme}");

        let output = &poll(&stranger, &accepted).await.ok()["output"];
        assert_eq!(output["body"], json!({ "id": 7, "note": "café" }));
        assert!(output["headers"].get(headers[0].0).is_none(), "{output}");

        let url = accepted["statusUrl"].as_str().unwrap();
        let other = url.replace(accepted["runId"].as_str().unwrap(), &flow.start(json!({})).await);
        poll(&stranger, &json!({ "statusUrl": other })).await.refused(401, "UNAUTHORIZED");
    }
}
