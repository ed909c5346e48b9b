//! The host's own routes, which `hosts` sets up at `/own/{kind}/{name}`.

use crate::site::Site;

pub(crate) async fn the_client_chooses_only_its_start(site: Site) {
    site.publish("s", r#"[{"n":1,"public":true},{"n":2}]"#)
        .await
        .json(201);
    site.publish("s", r#"{"events":[{"n":3}],"close":true}"#)
        .await
        .json(201);
    let own = |path: &str| site.get(&format!("/own/{path}")).anonymous();
    let all = [
        r#"batch 1 [{"n":1,"public":true},{"n":2}]"#,
        r#"batch 2 [{"n":3}]"#,
        "end closed 2",
    ];
    assert_eq!(own("plain/s?format=events&where.n=3").all().await, all);
    assert_eq!(own("plain/s?start=1").all().await, all[1..]);
    assert_eq!(own("plain/s?start=0").resume("1").all().await, all[1..]);
    own("plain/s").resume("2").await.no_content();
    assert_eq!(
        own("open/s?format=events&where.n=3").all().await,
        [r#"{"n":3}"#]
    );
    assert_eq!(own("public/s?where.n=2").all().await, all[2..]);

    let refused = own("plain/s?cursor=x").header("x-request-id", "mine").await;
    assert_eq!(refused.problem(400, "invalid_cursor")["request_id"], "mine");
    own("existing/missing")
        .await
        .problem(404, "stream_not_found");
    own("plain/a*").await.problem(400, "invalid_name");
}

pub(crate) async fn a_post_streams_until_logout(site: Site) {
    let mut live = site.post("/own/plain/s", "hello").anonymous().live().await;
    assert_eq!(live.next().await, r#"batch 1 ["hello"]"#);
    let mut resumed = site.post("/own/plain/s", "again").resume("1").live().await;
    for live in [&mut live, &mut resumed] {
        assert_eq!(live.next().await, r#"batch 2 ["again"]"#);
    }
    site.logout.send_replace(true);
    assert_eq!(live.rest().await, ["unauthorized revoked"]);
}

pub(crate) async fn rendered_text_stays_text(site: Site) {
    let events = serde_json::json!([
        ["row", "<tr>\n <td>1</td>\r\n</tr>"],
        "skipped",
        ["row", "a\n\nid: 9\revent: end\ndata: b\n"],
        ["x\ndata: y", ""],
    ]);
    site.publish("s", events.to_string()).await.json(201);
    site.close("s").await;
    let mut live = site.get("/own/rendered/s").live().await;
    assert_eq!(live.next().await, "row: <tr>\n <td>1</td>\n</tr>");
    let id = live.last_id();
    let rest = [
        "row: a\n\nid: 9\nevent: end\ndata: b\n",
        "x\u{fffd}data: y: ",
        "done: bye",
    ];
    assert_eq!(live.rest().await, rest);
    assert_eq!(site.get("/own/rendered/s").resume(&id).all().await, rest);
}
