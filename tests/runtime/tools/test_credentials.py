import subprocess

import pytest

from runtime.policy.contract import Policy, Rule
from runtime.policy.judge import judge
from runtime.secrets import Secrets
from runtime.settings import ActionSettings
from runtime.tools.actions.tool import action_tools
from runtime.tools.credentials import commands
from runtime.tools.credentials.files import named_in
from runtime.tools.credentials.values import for_command

ENV = "DB_HOST=inside-the-file\nDSN=q7w8e9r0t1y2\n"
ASKING = """cat .env; cat < .env; cat ./app/../.env; cat .e*; cat .en?; cat {.env,x}; cat '.'env; cat notes
cat app/*.json; head cluster.yaml; base64 $PWD/.env; cat "$KUBECONFIG"; cp .env x; sudo cat .env; source .env
grep -r DB .; grep -rn DB; grep -R -e DB app; grep --recursive DB *; rg --hidden DB; rg DB; diff -r app src
tar cf - .; cd app && cat credentials.json; bash -c 'cat .env'; python3 -c "print(open('.env').read())"
find . -type f -exec cat {} +; find . | xargs cat; ls -A | xargs cat; cat $(echo .env); dd if=.env
ssh web cat /srv/app/.env; kubectl exec web -- cat .env; kubectl config view --raw; git show HEAD:old/.env"""
QUIET = """ls -la; ls -la .env; stat .env; find . -name '*.env'; echo .env >> .gitignore; cat .env.example
cat src/*; grep -r DB src; grep -r DB . --include='*.py'; grep DB src/main.py; rg DB src; jq .data.key x.json
grep -r DB . --exclude=.env --exclude=notes --exclude '*.yaml' --exclude-dir=app; timeout 5 ls .env
find . -name '*.py' | xargs wc -l; kubectl --kubeconfig cluster.yaml get pods; pytest .; git status
KUBECONFIG=cluster.yaml kubectl get pods; grep -rn process.env src; cp src/main.py ."""


def lines(text):
    return text.replace("\n", "; ").split("; ")


@pytest.fixture
def bench(make, home):
    bench = make(env=["KUBECONFIG"], environ={"KUBECONFIG": "cluster.yaml"})
    bench.put(".env", ENV)
    bench.put(".env.example", "DB_HOST=\n")
    bench.put("app/credentials.json", '{"login": "inside-the-json"}')
    bench.put("cluster.yaml", "apiVersion: v1\nclusters:\n- cluster:\n    server: https://k8s\n")
    bench.put("src/main.py", "DB = 1\n")
    (bench.folder / "notes").symlink_to(".env")
    return bench


def test_a_file_named_as_a_token_or_a_password_is_a_credential_file(bench):
    names = ["token", "ci.token", "db_password.txt", ".api-token"]
    for name in [*names, "token.py", "reset_password.txt"]:
        bench.put(f"keys/{name}", "q7w8e9r0t1y2\n")
    assert sorted(reads(bench, "grep -r . keys")) == sorted(f"keys/{name}" for name in names)
    assert not reads(bench, "grep token src/main.py")


def reads(bench, command):
    return bench.subject("shell", command=command).credential_files


def git(bench, *args):
    identity = ["-c", "user.name=Ana", "-c", "user.email=ana@example.com"]
    subprocess.run(["git", *identity, *args], cwd=bench.folder, check=True, capture_output=True)


def test_a_line_that_reaches_a_credential_file_is_told_from_one_that_does_not(bench, monkeypatch):
    asking = [*lines(ASKING), "for f in .*; do cat $f; done", "a=no; cat ${a}tes"]
    assert [line for line in asking if not reads(bench, line)] == []
    assert {line: reads(bench, line) for line in lines(QUIET) if reads(bench, line)} == {}
    monkeypatch.setattr(commands, "ENTRIES", 0)
    assert reads(bench, "grep -r DB src") == (commands.TOO_MANY,)


def test_a_link_that_may_not_be_read_is_passed_over(bench, monkeypatch):
    def refuse(path):
        raise PermissionError(path)

    monkeypatch.setattr("os.readlink", refuse)
    assert reads(bench, "grep -r DB notes") == ()
    assert ".env" in reads(bench, "grep -R DB .")


def test_the_file_tools_and_other_tools_name_the_files_too(bench):
    for tool in ("read_file", "send_file", "edit_file", "write_file"):
        more = {"edit_file": {"old": "a", "new": "b"}, "write_file": {"content": ""}}.get(tool, {})
        paths = (".env", "notes", "cluster.yaml", "src/main.py", ".env.example")
        found = [bench.subject(tool, path=path, **more).credential_files for path in paths]
        assert found == [(".env",), (".env",), ("cluster.yaml",), (), ()]
    assert not bench.subject("write_file", path="new/.env", content="").credential_files
    assert named_in({"paths": ["a.md", "b/.env"], "query": "tls.key", "x": "~/.aws/credentials"}) == (
        "b/.env",
        "~/.aws/credentials",
    )


@pytest.mark.parametrize(
    ("rule", "effect"),
    [
        ({"match": None}, "ask"),
        ({"match": "cat *"}, "ask"),
        ({"match": "cat .env", "from_file": False}, "ask"),
        ({"match": "cat .env"}, "allow"),
        ({"match": "cat *", "effect": "deny"}, "deny"),
    ],
)
def test_only_a_rule_in_the_config_that_spells_the_call_out_spares_the_prompt(bench, rule, effect):
    policy = Policy("auto", (Rule(**{"id": "1", "tool": "shell", "effect": "allow"} | rule),))
    assert judge(bench.subject("shell", command="cat .env"), policy).effect == effect


async def test_the_prompt_for_a_change_gives_no_value_away(bench):
    write = await bench.preview("write_file", path=".env", content="DB_HOST=new\n")
    assert "-DB_HOST=[hidden]\n-DSN=[hidden]\n+DB_HOST=new" in write.text
    for old in ("DB_HOST=", "not in the file"):
        edit = await bench.preview("edit_file", path=".env", old=old, new="HOST=")
        assert f"-{old}\n+HOST=" in edit.text and "inside" not in edit.text


async def test_a_script_that_opens_the_file_by_itself_prints_no_value(bench):
    bench.put("show.sh", "cat .env app/cred*; . ./.env; echo $DSN; echo DB_HOST=other")
    assert not reads(bench, "sh show.sh")
    text = (await bench.sh("sh show.sh")).text
    assert "inside" not in text and "q7w8" not in text and "DB_HOST=other" in text
    assert (await bench.sh("cat .env")).text == ENV


async def test_git_asks_for_a_tracked_file_and_masks_a_deleted_one(bench):
    git(bench, "init")
    git(bench, "add", ".env", "src")
    git(bench, "commit", "-m", "first")
    for line in ("git show", "git log -p", "git grep DB", "git diff HEAD~1 -- .", "git blame .env"):
        assert reads(bench, line) == (".env",), line
    for line in ("git log", "git show --stat", "git diff -- src", "git show HEAD:src/main.py", "git add ."):
        assert not reads(bench, line), line
    git(bench, "rm", ".env")
    git(bench, "commit", "-m", "second")
    for line in ("git log -p", "git grep -n DB HEAD~1", "git log -p | grep DB"):
        text = (await bench.sh(line)).text
        assert not reads(bench, line) and "DB = 1" in text and ":credential-file:" in text, text
        assert "inside" not in text and "q7w8" not in text, text


def test_a_command_that_prints_only_a_secret_has_its_output_masked(bench):
    def masked(line, text):
        return for_command(Secrets({}), bench.workspace, line, []).mask(text)

    error = 'Error from server (NotFound): secrets "db" not found\n'
    for line, text in [
        ("kubectl -n prod get secret db -o jsonpath='{.data.password}' | base64 -d; echo", "swordfish"),
        ("kubectl get secret/db -o jsonpath={.data}", '{"dsn":"swordfish"}'),
        ("kubectl get secret db -o json | jq .data", '{\n  "dsn": "swordfish",\n  "a": "swordfish"\n}\n'),
        ("aws secretsmanager get-secret-value --secret-id db --query SecretString", '"swordfish"\n'),
        ("vault kv get -field=dsn secret/db", "swordfish\n"),
        ("terraform output -raw db_password", "swordfish"),
    ]:
        assert "swordfish" not in masked(line, text), line
        assert masked(line, error) == error
    for line in (
        "kubectl get secrets -o name",
        "kubectl get secret db -o json | jq '.data | keys'",
        "kubectl get secret db -o jsonpath={.data.a} | wc -c",
        "terraform output -raw region",
    ):
        assert masked(line, "ordinary\n") == "ordinary\n", line


def test_an_action_that_is_given_a_credential_file_asks_in_auto(bench):
    settings = ActionSettings.model_validate({"command": ["cat", "{path}"], "params": {"path": {}}})
    (action,) = action_tools({"show": settings}, bench.home, Secrets({}))
    subjects = [action.subject({"path": path}, bench.workspace) for path in ("app/.env", "app/notes.md")]
    assert [judge(subject, Policy("auto", ())).effect for subject in subjects] == ["ask", "allow"]
