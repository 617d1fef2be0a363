//! A browser's recording.

use serde_json::json;

pub fn check(input: &[u8]) -> bool {
    super::read_recording(input)
}

pub fn seeds() -> Vec<Vec<u8>> {
    let bodies = [
        json!(null),
        json!({"mimeType": "application/json", "text": "{\"a\": 1}"}),
        json!({"mimeType": "image/png", "text": "iVBORw==", "encoding": "base64"}),
        json!({"mimeType": "application/x-www-form-urlencoded", "params": [{"name": "a", "value": "b c"}]}),
    ];
    Vec::from(bodies.map(|body| {
        let request = json!({
            "method": "POST", "url": "https://a.test:8443/b c?d=é#e", "httpVersion": "h2", "bodySize": 8,
            "headers": [{"name": ":path", "value": "/b"}, {"name": "Cookie", "value": "a=b"}],
            "postData": body,
        });
        let entry = json!({"startedDateTime": "2026-01-02T03:04:05Z", "request": request, "response": {"status": 200}});
        json!({"log": {"version": "1.2", "entries": [entry]}}).to_string().into_bytes()
    }))
}
