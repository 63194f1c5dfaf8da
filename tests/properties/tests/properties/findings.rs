//! Inputs that once broke a property.

use witgate_properties::{headers, message, sse};

#[test]
fn a_header_is_compared_with_an_argument_whose_name_has_capitals() {
    let call = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"pay","arguments":{"toRegion":"eu"}}}"#;
    assert!(headers(format!("{call}\n%%\nMcp-Param-ToRegion: eu").as_bytes()));
    assert!(!headers(format!("{call}\n%%\nMcp-Param-ToRegion: us").as_bytes()));
}

#[test]
fn a_retry_that_is_not_all_digits_is_ignored() {
    assert!(sse(b"retry: 500\nretry: soon\n\n"));
    assert!(!sse(b"retry: +5\n\n"));
}

#[test]
fn an_event_s_id_is_kept_whole_or_not_at_all() {
    assert!(sse(b"id: ~~~~\n\n"));
    assert!(!sse(b"id: ~~~~~\n\n"));
}

#[test]
fn only_one_byte_order_mark_is_skipped() {
    assert!(!sse("\u{feff}\u{feff}data: 1\n\n".as_bytes()));
}

#[test]
fn a_refusal_never_takes_an_inner_id_for_the_message_s() {
    message(br#"{"method":"a","params":{"id":5,"Name":1}}"#);
    message(br#"{"method":"a","b\"id":5}"#);
    message(br#"{"result":{"a":"~~~~"},"id":7,"more":{"id":5,"b":1}}"#);
}

#[test]
fn a_refusal_never_takes_the_start_of_an_id_for_all_of_it() {
    for pad in 0..40 {
        let pad = " ".repeat(pad);
        message(format!(r#"{{"result":"~~",{pad}"id":123456789,"more":"~~~"}}"#).as_bytes());
    }
}
