"""Makes up credentials at run time, so that none stands in the repository."""

import base64
import json
import string

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

B62 = string.ascii_letters + string.digits
HEX = "0123456789abcdef"


def letters(rng, count, alphabet=B62):
    return "".join(rng.choices(alphabet, k=count))


def aws_key(rng):
    return "AKIA" + letters(rng, 16, string.ascii_uppercase + "234567")


def github_token(rng):
    return "ghp_" + letters(rng, 36)


def private_key(rng, form=serialization.PrivateFormat.PKCS8):
    key = ec.derive_private_key(rng.getrandbits(250) + 1, ec.SECP256R1())
    return key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption()).decode()


def b64(text):
    return base64.b64encode(text.encode()).decode()


def _tokens(rng):
    def url64(count):
        return letters(rng, count, B62 + "_-")

    claims = b64(json.dumps({"sub": letters(rng, 12)})).rstrip("=")
    return {
        "aws": aws_key(rng),
        "github": github_token(rng),
        "github fine-grained": f"github_pat_{letters(rng, 22)}_{letters(rng, 59)}",
        "gitlab": "glpat-" + url64(20),
        "slack": f"xoxb-{rng.getrandbits(40)}-{rng.getrandbits(43)}-{letters(rng, 24)}",
        "telegram": f"{letters(rng, 10, string.digits)}:AA{url64(33)}",
        "anthropic": "sk-ant-api03-" + url64(95),
        "openai": "sk-proj-" + url64(120),
        "google": "AIza" + url64(35),
        "vault": "hvs." + url64(90),
        "stripe": "sk_live_" + letters(rng, 24),
        "npm": "npm_" + letters(rng, 36),
        "docker": "dckr_pat_" + url64(27),
        "grafana": f"glsa_{letters(rng, 32)}_{letters(rng, 8, HEX)}",
        "sendgrid": f"SG.{url64(22)}.{url64(43)}",
        "jwt": f"{b64(json.dumps({'alg': 'RS256'})).rstrip('=')}.{claims}.{url64(86)}",
    }


_NAMED = {
    "dotenv": "DB_PASSWORD=@",
    "export": "export PGPASSWORD='@'",
    "command line": "+ env MYSQL_PWD=@ ./migrate",
    "yaml": "db:\n  password: @\n  port: 5432",
    "yaml block": "password: |\n  @\nport: 5432",
    "diff": "+  adminPassword: @",
    "grep": "./conf/app.yaml:12:  password: @",
    "json": '{"user": "app", "password": "@"}',
    "json in json": '{"log": "{\\"password\\":\\"@\\"}"}',
    "yaml in json": '{"values.yaml": "db:\\n  password: @\\n"}',
    "python": "{'user': 'app', 'passwd': '@'}",
    "ini": "[client]\npassword = @",
    "terraform": '      ~ master_password = "old-one-1" -> "@"',
    "xml": "<password>@</password>",
    "describe": "    Environment:\n      DB_PASSWORD:  @",
    "pod yaml": "    - name: DB_PASSWORD\n      value: @",
    "pod json": '{\n  "name": "DB_PASSWORD",\n  "value": "@"\n}',
    "ssm": '"Name": "/prod/db/password",\n"Type": "SecureString",\n"Value": "@",',
    "url": "dial postgres://app:@\0db.internal:5432/app failed",
    "redis url": "REDIS_URL=redis://:@\0cache:6379/0",
    "connection string": "Server=db;User Id=app;Password=@;Encrypt=true",
    "flag": "app --db-password=@ --port 80",
    "mysql": "mysql -u root -p@ app",
    "curl": "curl -s -u admin:@ https://example.com",
    "sql": "ALTER USER app WITH PASSWORD '@';",
    "netrc": "machine example.com login app password @",
}
_RANDOM = {
    "bearer": "> Authorization: Bearer @",
    "api key header": "X-Api-Key: @",
    "query": "GET /v1/items?access_token=@&page=2",
    "aws secret": "aws_secret_access_key = @",
    "aws json": '"SecretAccessKey": "@",',
    "kubeconfig": "users:\n- name: admin\n  user:\n    token: @",
    "cookie": "Cookie: session=@",
    "signed url": "https://x.blob.core.windows.net/c/b?sv=2024&sig=@",
}


def planted(rng):
    """Yield a name, a text as a program would print it, and the secret in that text."""
    for name, token in _tokens(rng).items():
        yield name, rng.choice(["{}", "using {} for this", '{{"v": "{}"}}', "X={}"]).format(token), token
    for name, form in _NAMED.items():
        weak = rng.choice(["hunter2", "swordfish", "Winter2026!", "p4ss-w0rd"])
        value = rng.choice([weak, letters(rng, 20), letters(rng, 32, HEX)])
        yield name, form.replace("@", value).replace("\0", "@"), value
    for name, form in _RANDOM.items():
        value = letters(rng, 40)
        yield name, form.replace("@", value), value
    data = b64(letters(rng, rng.randrange(6, 40)))
    yield "basic", f"Authorization: Basic {data}", data
    yield "secret yaml", f"apiVersion: v1\ndata:\n  dsn: {data}\nkind: Secret\nmetadata:\n  name: db", data
    yield "secret manifest", f"kind: Secret\nmetadata:\n  name: db\ndata:\n  dsn: {data}\n---", data
    secret = {"apiVersion": "v1", "data": {"dsn": data}, "kind": "Secret"}
    yield "secret json", json.dumps(secret, indent=4), data
    yield "last applied", json.dumps({"last-applied-configuration": json.dumps(secret)}), data
    pem = private_key(
        rng, rng.choice([serialization.PrivateFormat.PKCS8, serialization.PrivateFormat.TraditionalOpenSSL])
    )
    body = "\n".join(pem.splitlines()[1:-1])
    yield "pem", pem, body
    yield "pem in json", json.dumps({"v": pem}), body
    yield "pem in a log", "".join(f"12:00:01 app | {line}\n" for line in pem.splitlines()), body
    yield "pem on one line", " ".join(pem.split()), body
    yield "pem without its start", "\n".join(pem.splitlines()[1:]), body
    yield "pem in base64", f"tls: {b64(pem)}", b64(pem)
