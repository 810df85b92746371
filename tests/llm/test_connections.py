"""Proxies, certificates and the variables that the SDKs read."""

import base64
import shutil
import ssl
import subprocess
import sys

import pytest
from provider import Provider

from evalstand import llm

HELLO = [{"role": "user", "content": "hello"}]


@pytest.fixture
def proxy(monkeypatch):
    """It answers for whatever server it is asked to reach."""
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    made = Provider()
    yield made
    made.stop()


@pytest.mark.parametrize(("variable", "scheme"), [("HTTP_PROXY", "http://"), ("all_proxy", "")])
def test_a_request_goes_through_the_proxy_unless_its_host_is_excepted(provider, proxy, monkeypatch, variable, scheme):
    monkeypatch.setenv(variable, f"{scheme}me:secret@127.0.0.1:{proxy.server_port}")
    llm.call("m", HELLO)
    [seen] = proxy.seen
    assert seen.path == f"{provider.url}/chat/completions"
    assert seen.headers["proxy-authorization"] == f"Basic {base64.b64encode(b'me:secret').decode()}"
    exceptions = ["example.com, 127.0.0.1", "127.0.0.0/8", "a,*", provider.root]
    for entry in [*exceptions, "27.0.0.1,10.0.0.0/8,127.0.0.1:1,"]:
        monkeypatch.setenv("NO_PROXY", entry)
        llm.call("m", HELLO, api_key=entry)  # another key, so that the variables are read again
    assert (len(proxy.seen), len(provider.seen)) == (2, len(exceptions))


def test_a_socks_proxy_is_asked_for_the_server(provider, proxy, monkeypatch):
    asked, serve = [], proxy.finish_request

    def shake_hands_and_serve(connection, client):
        connection.recv(99)
        connection.sendall(b"\5\0")  # no password is needed
        asked.append(int.from_bytes(connection.recv(99)[-2:]))
        connection.sendall(b"\5\0\0\1" + bytes(6))  # it is connected
        serve(connection, client)

    proxy.finish_request = shake_hands_and_serve
    monkeypatch.setenv("ALL_PROXY", f"socks5h://127.0.0.1:{proxy.server_port}")
    assert llm.call("m", HELLO).text == "reply 1"
    assert (asked, provider.seen) == ([provider.server_port], [])


def test_a_proxy_that_refuses_a_tunnel_is_named_without_its_password(provider, proxy, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", f"http://me:secret@127.0.0.1:{proxy.server_port}")
    with pytest.raises(llm.LLMError, match=r"Nothing answers .*ProxyError: 501") as raised:
        llm.call("m", HELLO, api_base=provider.url.replace("http", "https"), max_retries=0)
    assert "secret" not in str(raised.value)


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_a_private_certificate_is_trusted_only_if_the_environment_names_it(provider, proxy, monkeypatch, tmp_path):
    words = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
    words += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *words.split()], cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    provider.socket = context.wrap_socket(provider.socket, server_side=True)

    def ask(key):
        return llm.call("m", HELLO, api_base=provider.url.replace("http", "https"), api_key=key, max_retries=0)

    with pytest.raises(llm.LLMError, match="CERTIFICATE_VERIFY_FAILED"):
        ask("one")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    with pytest.raises(llm.LLMError, match=r"SSL_CERT_FILE is .*missing\.pem"):
        ask("two")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
    assert ask("three").text == "reply 1"


def test_headers_and_the_query_come_from_the_variables_the_address_and_the_call(provider, monkeypatch):
    monkeypatch.setenv("OPENAI_PROJECT_ID", "proj")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-One: a:b\nX-Two: 2\n")
    address = provider.url.replace("//", "//me:secret@")
    llm.call("m", HELLO, api_base=address, extra_headers={"x-TWO": "mine"}, extra_query={"on": True, "q": "a b"})
    [seen] = provider.seen
    assert [seen.headers[name] for name in ("openai-project", "x-one", "x-two")] == ["proj", "a:b", "mine"]
    assert seen.headers["authorization"] == f"Basic {base64.b64encode(b'me:secret').decode()}"
    assert seen.path == "/v1/chat/completions?on=true&q=a+b"


def test_a_script_that_makes_a_call_imports_no_sdk_and_ends_quietly(project, provider):
    code = f"import sys; from evalstand import llm; llm.call('m', {HELLO}); "
    code += "print({'openai', 'anthropic'} & {*sys.modules})"
    done = project.finish(project.start("-c", code, program=[sys.executable]))
    assert (done.out, done.err) == ("set()\n", "")
