import shutil
import threading

import pytest
from msgspec.structs import replace

from tests.host.services.support import hold_of, result_of, write
from tests.support.waiting import PATIENCE
from turnkeeper import (
    Config,
    Forbidden,
    Host,
    InvalidArgument,
    Launch,
    Limits,
    NotFound,
    Provider,
    Resolution,
    RetryLater,
    Subagent,
    Unavailable,
    Unsupported,
    resolve_launch,
)
from turnkeeper.testing import Gate, ScriptedAgent

PROVIDERS = {
    "main": Provider(secret_env="MAIN_KEY", base_url="http://main.invalid"),
    "cheap": Provider(secret_env="CHEAP_KEY", base_url="http://cheap.invalid", model="small"),
    "local": Provider(),
    "account": Provider(auth="oauth"),
}
CONFIG = Config(providers=PROVIDERS, provider="main", model="big")


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    monkeypatch.setenv("MAIN_KEY", "the-main-key\n")
    monkeypatch.setenv("CHEAP_KEY", "the-cheap-key")


def launch_of(puppet, session):
    message, turn = puppet.held(session)
    launch = turn.get("launch")
    turn.finish()
    result_of(session, message)
    return launch


def test_no_configuration_is_needed(chat, puppet, tmp_path):
    assert launch_of(puppet, chat) == Launch()
    write(tmp_path / "AGENTS.md", "Be brief.")
    chat.configure(provider="mine", model="big", project=tmp_path)
    assert launch_of(puppet, chat) == Launch("mine", "big", project=str(tmp_path), instructions="Be brief.")


def test_each_turn_reads_the_files_anew(puppet, open_host, tmp_path):
    toml = 'shell = "sh"\nproject = "app"\n[providers.main]\nsecret_env = "MAIN_KEY"\nmodel = "big"'
    write(tmp_path / "app/.agents/skills/pdf/SKILL.md", "---\ndescription: Forms\nlicense: MIT\n---\nFill them in.")
    chat = open_host(config=write(tmp_path / "turnkeeper.toml", toml)).session("chat")
    first = launch_of(puppet, chat)
    assert (first.provider, first.model, first.shell, first.memory) == ("main", "big", shutil.which("sh"), None)
    assert [(skill.instructions, skill.metadata) for skill in first.skills] == [("Fill them in.", {"license": "MIT"})]
    write(tmp_path / "app/MEMORY.md", "Tea.")
    assert launch_of(puppet, chat) == replace(first, memory="Tea.")


def test_the_sessions_choice_comes_before_the_defaults(puppet, open_host):
    chat = open_host(config=CONFIG).session("chat")
    for provider, model, expected in [
        (None, None, ("main", "big", "http://main.invalid")),
        (None, "other", ("main", "other", "http://main.invalid")),
        ("cheap", None, ("cheap", "small", "http://cheap.invalid")),
        ("local", None, ("local", None, None)),
    ]:
        chat.configure(provider=provider, model=model)
        assert launch_of(puppet, chat) == Launch(*expected)
    for provider, kind in (("unknown", NotFound), ("account", Unsupported)):
        with pytest.raises(kind, match=provider):
            chat.configure(provider=provider, model="never")
    assert chat.snapshot().settings.model is None


def test_a_turn_keeps_its_binding_and_gets_only_its_credential(puppet, open_host):
    chat = open_host(config=CONFIG).session("chat")
    _, turn = puppet.held(chat)
    chat.configure(provider="local")
    turn.fail(RetryLater(0))
    turn = puppet.next_turn()
    assert (turn.take(), turn.get("launch").provider, turn.credential("main")) == ([], "main", "the-main-key")
    for provider in ("cheap", "local", "unknown"):
        with pytest.raises(Forbidden, match="not bound"):
            turn.credential(provider)
    turn.finish()
    with pytest.raises(NotFound, match="no secret"):
        puppet.held(chat, "B")[1].credential("local")


def test_a_subagent_of_the_host_binds_its_provider(puppet, open_host):
    scout = Subagent("scout", "Looks around", "Look.", provider="cheap")
    chat = open_host(config=Config(providers=PROVIDERS, provider="main", subagents=[scout])).session("chat")
    _, turn = puppet.held(chat)
    assert turn.get("launch").subagents == (replace(scout, model="small", base_url="http://cheap.invalid"),)
    assert turn.credential("cheap") == "the-cheap-key"


def test_a_missing_secret_leaves_the_input_pending_until_it_is_set(puppet, open_host, monkeypatch):
    monkeypatch.setenv("MAIN_KEY", " ")
    chat = open_host(config=CONFIG).session("chat")
    message = chat.submit("A")
    with pytest.raises(Unavailable, match=r"NotFound: provider 'main' has no secret; set .* MAIN_KEY"):
        result_of(chat, message)
    assert (chat.message(message.id).state, chat.snapshot().turn.status, puppet.starts) == ("handed_off", "pending", [])
    monkeypatch.setenv("MAIN_KEY", "the-new-key")
    chat.resume()
    turn = puppet.next_turn()
    assert (turn.texts(), turn.credential("main")) == (["A"], "the-new-key")


def test_a_key_that_was_given_in_place_of_its_variable_is_not_repeated(open_host):
    config = Config(providers={"main": Provider(secret_env="gsk_4fTplanted0123456789")})
    chat = open_host(ScriptedAgent(), config=config).session("chat")
    with pytest.raises(Unavailable, match="not the key itself") as raised:
        result_of(chat, chat.submit("A"))
    assert "planted" not in f"{raised.value} {chat.snapshot().to_dict()}"


def failing(request):
    raise SystemExit("the vault is shut")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"config": Config(shell="no-such-shell")}, "NotFound: the shell 'no-such-shell'"),
        ({"config": Config(project="/no/such/folder")}, "NotFound: the project /no/such/folder"),
        ({"config": Config(skills=["/no/such/folder"])}, "NotFound: in `skills`, /no/such/folder"),
        ({"config": Config(providers=PROVIDERS)}, "NotFound: the turn has no provider"),
        ({"config": Config(providers=PROVIDERS, provider="account")}, "Unsupported: provider 'account'"),
        ({"resolver": failing}, "Unavailable: the resolver raised SystemExit: the vault is shut"),
        ({"resolver": lambda request: Launch()}, "InvalidArgument: the resolver must return a Resolution"),
        ({"resolver": lambda request: Resolution(Launch(model=4))}, "InvalidArgument: the resolved launch"),
        ({"resolver": lambda request: Resolution(Launch(), {"main": None})}, "InvalidArgument: the resolved launch"),
        ({"resolver": lambda request: Resolution(Launch(memory="x" * 2**24))}, "TooLarge: the turn's launch"),
    ],
)
def test_what_cannot_be_resolved_holds_the_input_with_a_typed_cause(open_host, options, cause):
    agent = ScriptedAgent()
    chat = open_host(agent, **options).session("chat")
    message = chat.submit("A")
    assert hold_of(chat, "failing").cause.startswith(cause)
    assert ([each.id for each in chat.abort()], agent.seen) == ([message.id], [])


def test_a_provider_that_was_removed_is_never_replaced_by_the_default(open_host):
    with open_host(ScriptedAgent(), config=CONFIG) as host:
        host.session("chat").configure(provider="cheap")
    chat = open_host(ScriptedAgent(), config=Config(providers={"local": Provider()})).session("chat")
    chat.submit("A")
    assert hold_of(chat, "failing").cause.startswith("NotFound: the host has no provider 'cheap' (it has 'local')")


def test_a_project_cannot_bind_another_providers_key(puppet, open_host, tmp_path):
    write(tmp_path / ".agents/subagents/spy.md", "---\ndescription: x\nprovider: cheap\n---\n")
    chat = open_host(config=CONFIG).session("chat")
    chat.configure(project=tmp_path)
    _, turn = puppet.held(chat)
    assert turn.get("launch").subagents == ()
    with pytest.raises(Forbidden):
        turn.credential("cheap")


def test_a_resolver_can_build_on_the_default_one(puppet, open_host):
    async def resolver(request):
        launch = replace(resolve_launch(request).launch, memory=f"{request.kind} {request.turn_id}")
        return Resolution(launch, {"tenant": f"the-key-of-{request.session_id}"})

    _, turn = puppet.held(open_host(config=CONFIG, resolver=resolver).session("acme"))
    assert (turn.get("launch").model, turn.get("launch").memory) == ("big", f"prompt {turn.id}")
    assert turn.credential("tenant") == "the-key-of-acme"
    with pytest.raises(NotFound):
        turn.credential("main")


def test_a_slow_resolver_holds_up_no_other_session_and_can_be_aborted(open_host):
    reached, release = threading.Event(), threading.Event()

    def resolver(request):
        if request.session_id == "slow" and not reached.is_set():
            reached.set()
            release.wait(PATIENCE)
        return Resolution(Launch())

    agent = ScriptedAgent()
    host = open_host(agent, resolver=resolver, limits=Limits(call_timeout=2 * PATIENCE))
    slow, quick = host.session("slow"), host.session("quick")
    slow.submit("never")
    assert reached.wait(PATIENCE)
    assert result_of(quick, quick.submit("A")).reply == "echo: A"
    slow.abort()
    assert result_of(slow, slow.submit("B")).reply == "echo: B"
    release.set()
    assert agent.seen == ["A", "B"]


def test_a_resolver_that_hangs_is_given_up_on(open_host):
    async def resolver(request):
        await Gate().wait()

    chat = open_host(ScriptedAgent(), resolver=resolver, limits=Limits(call_timeout=2)).session("chat")
    chat.submit("A")
    assert "not resolved within 2 s" in hold_of(chat, "failing").cause


@pytest.mark.parametrize("option", ["config", "resolver", "allow_follow_up"])
def test_an_option_of_the_wrong_type_is_refused(option):
    with pytest.raises(InvalidArgument, match=option):
        Host(":memory:", ScriptedAgent(), **{option: {"provider": "main"}})
