"""Messages that two parsers could read differently never reach a server."""

import contextlib
import json

import pytest

from support import ALLOW_ALL, HANDSHAKE, STATELESS, decision, text
from support.policies import WIRE

MARK = '{"note":"MARK"}'
ECHO = f'{{"name":"echo","arguments":{MARK}}}'
WIPE = f'{{"name":"wipe","arguments":{MARK}}}'


def envelope(members, id="7"):
    return f'{{"jsonrpc":"2.0","id":{id},{members}}}'


def call(params=ECHO, id="7", method='"tools/call"'):
    return envelope(f'"method":{method},"params":{params}', id)


def passing(value, tool="echo", key="x"):
    return call(f'{{"name":"{tool}","arguments":{{"note":"MARK","{key}":{value}}}}}')


def beside(members):
    return call(f'{{"name":"echo","arguments":{MARK},{members}}}')


# Most of these name a tool that the policy allows, so that only their form can stop them.
KINDS = {
    "a batch of allowed calls": f"[{call()},{call(id='8')}]",
    "an empty batch": "[]",
    "a batch in a batch": f"[[{call()}]]",
    "a batch after white space": f" \t[{call()}]",
    "a message in a string": json.dumps(call()),
    "two messages on a line": envelope('"method":"ping"') + call(WIPE),
    "text after the message": call() + " x",
    "a repeated method": envelope(f'"method":"tools/call","method":"ping","params":{WIPE}'),
    "a method repeated last": envelope(f'"method":"ping","method":"tools/call","params":{ECHO}'),
    "repeated params": envelope(f'"method":"tools/call","params":{WIPE},"params":{ECHO}'),
    "a repeated id": envelope(f'"id":8,"method":"tools/call","params":{ECHO}'),
    "a key repeated with one value": beside('"name":"echo"'),
    "a key repeated deep in an array": passing('[[{"a":{"b":1,"b":2}}]]'),
    "a key repeated through a surrogate pair": passing('{"\\ud83d\\ude00":1,"\U0001f600":2}'),
    "a key repeated through a slash": passing('{"a/b":1,"a\\/b":2}'),
    "a key repeated among many": passing(
        "{" + "".join(f'"k{n}":0,' for n in range(5000)) + '"k1":1}'
    ),
    "a key repeated in another method": call('{"uri":"MARK","uri":"b"}', method='"resources/read"'),
    "Method beside method": envelope(f'"method":"ping","Method":"tools/call","params":{WIPE}'),
    "Method in a response": envelope(f'"result":{{}},"METHOD":"tools/call","params":{WIPE}'),
    "Params beside params": envelope(f'"method":"tools/call","params":{ECHO},"Params":{WIPE}'),
    "params with a long s": envelope(f'"method":"tools/call","params":{ECHO},"param\u017f":{WIPE}'),
    "ID beside id": envelope(f'"ID":8,"method":"tools/call","params":{ECHO}'),
    "Result in a request": envelope(f'"Result":{{}},"method":"tools/call","params":{ECHO}'),
    "NAME beside name": beside('"NAME":"wipe"'),
    "Name through an escape": beside('"\\u004eame":"wipe"'),
    "Arguments alone": call(f'{{"name":"echo","Arguments":{MARK}}}'),
    "arguments with a long s": beside('"argument\u017f":{}'),
    "task with a Kelvin sign": beside('"tas\u212a":{}'),
    "_META": beside('"_META":{}'),
    "an argument in two cases": passing('1,"Amount":9999', "pay", "amount"),
    "a method in capitals": call(WIPE, method='"Tools/Call"'),
    "a method with white space": call(WIPE, method='"tools/call "'),
    "a method with a NUL": call(WIPE, method='"tools/call\\u0000"'),
    "a method through escapes": call(WIPE, method='"tools\\/\\u0063all"'),
    "a method in an array": call(WIPE, method='["tools/call"]'),
    "a name through an escape": call(WIPE.replace("wipe", "w\\u0069pe")),
    "a name in an array": call(f'{{"name":["echo"],"arguments":{MARK}}}'),
    "no name": call(f'{{"arguments":{MARK}}}'),
    "params by position": call(f'["echo",{MARK}]'),
    "params in a string": call(json.dumps(ECHO)),
    "arguments in an array": call(f'{{"name":"echo","arguments":[{MARK}]}}'),
    "arguments in a string": call('{"name":"echo","arguments":"MARK"}'),
    "a null id": call(id="null"),
    "a boolean id": call(id="true"),
    "an object as id": call(id="{}"),
    "a request that is also an error": envelope(
        f'"error":{{"code":1,"message":""}},"method":"tools/call","params":{ECHO}'
    ),
    "a request with a null result": envelope(
        f'"result":null,"method":"tools/call","params":{ECHO}'
    ),
    "a number that a float reads as infinite": passing("-1e999"),
    "a number that a float reads as zero": passing("1e-999"),
    "an amount past every float": passing("1e999", "pay", "amount"),
    "an amount that a float rounds down": passing("1000.00000000000000000001", "pay", "amount"),
    "an amount that wraps around": passing(str(2**64 + 1), "pay", "amount"),
    **{
        f"the number {bad}": passing(bad) for bad in ("NaN", "-Infinity", "0x10", "010", "+1", "1.")
    },
    "a byte-order mark before an allowed call": "\ufeff" + call(),
    "a comment": passing("/* a */1"),
    "a trailing comma": passing("[1,]"),
    "single quotes": passing("'a'"),
    "a bad escape": passing('"\\x41"'),
    "half a surrogate pair in a key": passing("1", key="\\ud800"),
    "a raw NUL": passing('"a\0b"'),
    "a raw CR in a string": passing('"a\rb"'),
    "a form feed as white space": passing("\f1"),
    "a byte that is not UTF-8": passing('"\udcff"'),
    "overlong UTF-8": passing('"\udcc0\udca2"'),
    "UTF-16": call().encode("utf-16-le").decode(),
    "too deep": passing("[" * 128 + "]" * 128),
    "far too deep": passing("[" * 200_000 + "]" * 200_000),
}


def send(client, message):
    """Sends text as the client's era would, with headers that agree with a lenient reading."""
    headers = {}
    if client.era == STATELESS:
        meta = json.dumps(client.message("")["params"]["_meta"])
        message = message.replace('"params":{', f'"params":{{"_meta":{meta},')
        headers = {"Mcp-Method": "tools/call", "Mcp-Name": "echo"}
        with contextlib.suppress(Exception):
            headers["Mcp-Name"] = "" + json.loads(message)["params"]["name"]
    data = message.encode(errors="surrogateescape")
    return client.send(data, headers) if hasattr(client, "url") else client.send(data)


def is_refusal(message):
    return "error" in message or decision(message)


def assert_refused(rig, message, answerable=True):
    """Returns the answer."""
    before = len(rig.mock.calls)
    response = send(rig.client, message)
    if response:
        assert response.wait().status in (200, 400, 413), response.error or response.body
    answer = rig.client.take(is_refusal, "a refusal") if answerable else None
    rig.still_works()
    assert [call.arguments for call in rig.mock.calls[before:]] == [{"next": "call"}]
    assert not rig.mock.saw("MARK")
    return answer


def test_no_published_case_reaches_the_server(lab, pairing, subtests):
    rig = lab.rig(WIRE["policy"], **pairing)
    # A message without an id comes last, since it may or may not be answered.
    for case in sorted(WIRE["messages"], key=lambda case: case["name"] == "no id"):
        with subtests.test(case["name"]):
            answer = assert_refused(rig, case["text"], case["name"] != "no id")
            assert answer is None or answer.get("id") in (7, None)


def test_no_other_message_of_their_kinds_reaches_the_server(lab, pairing, subtests):
    rig = lab.rig(WIRE["policy"], **pairing)
    for name, message in KINDS.items():
        with subtests.test(name):
            rig.mock.received.clear()
            assert_refused(rig, message)


def test_the_form_that_those_messages_vary_does_reach_the_server(lab, pairing):
    rig = lab.rig(WIRE["policy"], **pairing)
    send(rig.client, passing("[" * 125 + "]" * 125))
    assert "MARK" in text(rig.client.reply(7))


@pytest.mark.parametrize(
    ("message", "code", "id"),
    [
        (f"[{call()}]", -32600, None),
        ("not json", -32700, None),
        (beside('"name":"wipe"'), None, 7),
        (beside('"Name":"wipe"'), None, 7),
        (passing("[" * 128 + "]" * 128), None, 7),
    ],
    ids=["batch", "not JSON", "repeated key", "case", "too deep"],
)
def test_a_refusal_has_its_code_and_the_id_that_a_client_waits_for(lab, message, code, id):
    answer = assert_refused(lab.rig(WIRE["policy"]), message)
    assert answer.get("id") == id
    assert answer["error"]["code"] in ([code] if code else [-32600, -32602, -32700])


@pytest.mark.parametrize("client", ["stdio", "http"])
def test_a_message_past_a_limit_gets_an_error_that_names_the_limit(lab, client):
    rig = lab.rig(WIRE["policy"], client)
    large = assert_refused(rig, passing('"' + "a" * 2**24 + '"'))
    assert "message_bytes" in large["error"]["message"]
    assert client == "http" or large["id"] == 7
    deep = assert_refused(rig, passing("[" * 126 + "]" * 126))
    assert "message_depth" in deep["error"]["message"]


def test_the_tail_of_an_oversize_line_is_not_taken_for_a_message(lab):
    rig = lab.rig(WIRE["policy"], flags=["--limit", "message_bytes=4096"])
    for padding in (4096, 4097, 8192, 65536, 300_000):
        assert_refused(rig, "x" + " " * padding + call())


def test_a_five_megabyte_call_passes_with_its_digits_intact(lab, pairing):
    rig = lab.rig(WIRE["policy"], **pairing)
    numbers = "[9007199254740993,0.1000000000000000055511151231257827,1.0,-0,1E+2,1e-300,1.50]"
    arguments = f'{{"amount":999.990,"n":{numbers},"s":"\\u00e9\\/é","pad":"{"a" * 5_000_000}"}}'
    rig.mock.on["pay"] = lambda got: got.send(
        envelope(f'"result":{{"content":[],"structuredContent":{arguments}}}', json.dumps(got.id))
    )
    send(rig.client, call(f'{{"name":"pay","arguments":{arguments}}}'))
    assert "result" in rig.client.reply(7)
    intact = [arguments.encode() in data for data in (rig.mock.calls[0].raw, rig.client.seen)]
    assert intact == [True, True]


@pytest.mark.parametrize(
    ("client", "end"), [("stdio", "\r"), ("http", "\r"), ("http", "\n"), ("http", "\r\n")]
)
@pytest.mark.parametrize(
    "carrier",
    [
        passing("{}"),
        call('{"x":{}}', method='"ping"'),
        '{"jsonrpc":"2.0","method":"notifications/x","params":{"x":{}}}',
    ],
    ids=["call", "ping", "notification"],
)
def test_a_line_end_inside_a_message_cannot_smuggle_a_call(lab, client, end, carrier):
    rig = lab.rig(WIRE["policy"], client)
    if response := rig.client.send(carrier.replace("{}", end + call(WIPE, id="8") + end)):
        response.wait()
    rig.still_works()
    assert not any(b"\r" in got.raw for got in rig.mock.received)
    assert all(got.message for got in rig.mock.received)
    assert {got.params["name"] for got in rig.mock.calls} == {"echo"}


def test_lines_may_end_in_crlf_be_blank_or_come_a_byte_at_a_time(lab):
    rig = lab.rig(WIRE["policy"])
    for byte in ("\r\n\n" + passing('"é\U0001f600"') + "\r\n").encode():
        rig.client.write(bytes([byte]))
    assert json.loads(text(rig.client.reply(7)))["x"] == "é\U0001f600"
    assert not any(map(is_refusal, rig.client.inbox))


@pytest.mark.parametrize("server", ["stdio", "http"])
def test_a_call_before_any_handshake_is_judged(lab, server):
    rig = lab.rig(WIRE["policy"], "stdio", server, HANDSHAKE, open=False)
    assert decision(rig.client.call("wipe"))["rule"] == "(default deny)"
    rig.client.open()
    rig.still_works()
    assert len(rig.mock.calls) == 1


def test_tools_only_refuses_what_no_policy_judges(lab, pairing):
    rig = lab.rig(ALLOW_ALL, **pairing, flags=["--tools-only"])
    for method in ("resources/read", "prompts/get", "vendor/run"):
        assert "error" in rig.client.request(method, {"name": "MARK"})
    assert rig.client.tools() == ["echo", "pay", "wipe"]
    rig.still_works()
    assert not rig.mock.saw("MARK")
