"""Finds the secrets that one pattern describes: vendors' tokens, and passwords in URLs, headers and flags."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import re2

from runtime.secrets.assignments import is_stand_in
from runtime.secrets.spans import Span, compile_linear, linear_options

_B62, _URL64, _B64, _HEX = "[A-Za-z0-9]", "[A-Za-z0-9_-]", "[A-Za-z0-9+/]", "[0-9a-f]"

# Each pattern follows the prefix and the alphabet that the vendor documents. Most lengths are lower bounds,
# because vendors lengthen their tokens. The first that matches names the kind.
_VENDORS = {
    "aws": r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}\b|(?:ABSK|bedrock-api-key-)[A-Za-z0-9+/]{60,}=*"
    rf"|(?:IQoJb3JpZ2lu|FwoGZXIvYXdz|FQoGZXIvYXdz){_B64}{{60,}}=*",
    "github": rf"gh[pousr]_{_B62}{{30,}}|github_pat_\w{{40,}}",
    "gitlab": rf"gl(?:pat|dt|rt|rtr|cbt|ptt|ft|imt|agent|oas|soat|ffct|wt)-{_URL64}{{20,}}(?:\.\w+)*",
    "slack": rf"(?:xoxe\.)?xox[abeoprs]-\d{_URL64}{{18,}}|xapp-\d-{_URL64}{{20,}}",
    "telegram": rf"(?:bot)?\d{{8,12}}:AA{_URL64}{{32,}}",
    "anthropic": rf"sk-ant-{_URL64}{{30,}}",
    "openrouter": rf"sk-or-v1-{_HEX}{{40,}}",
    "openai": rf"sk-(?:proj|svcacct|admin)-{_URL64}{{30,}}",
    "api-key": rf"sk-{_B62}{{32,}}",
    "google": rf"AIza{_URL64}{{35,}}|ya29\.[\w.-]{{30,}}|GOCSPX-{_URL64}{{24,}}|1//0{_URL64}{{40,}}",
    "azure": r"[\w~.-]{3}\dQ~[\w~.-]{31,}",
    "alibaba": rf"LTAI{_B62}{{12,}}",
    "tencent": rf"AKID{_B62}{{32,}}",
    "digitalocean": rf"do[opr]_v1_{_HEX}{{64}}",
    "heroku": rf"HRKU-{_URL64}{{30,}}",
    "fly": r"fm[12][ar]?_[A-Za-z0-9+/_-]{60,}=*",
    "vault": rf"hv[sbr]\.{_URL64}{{24,}}",
    "terraform": rf"{_B62}{{14}}\.atlasv1\.{_URL64}{{40,}}",
    "pulumi": rf"pul-{_HEX}{{40}}",
    "doppler": rf"dp\.(?:pt|st|ct|sa|scim|audit)\.(?:[\w-]+\.)?{_B62}{{40,}}",
    "1password": r"ops_eyJ[A-Za-z0-9+/_-]{60,}=*",
    "age": r"AGE-SECRET-KEY-1[A-Z0-9]{58}",
    "tailscale": rf"tskey-[a-z]+-{_B62}+-{_B62}{{20,}}",
    "docker": rf"dckr_[po]at_{_URL64}{{24,}}|SWMTKN-1-[a-z0-9]{{40,}}-[a-z0-9]{{20,}}",
    "npm": rf"npm_{_B62}{{36,}}",
    "pypi": rf"pypi-AgE{_URL64}{{50,}}",
    "rubygems": rf"rubygems_{_HEX}{{48}}",
    "jfrog": rf"AKCp{_B62}{{60,}}|cmVmdGtu{_B62}{{50,}}",
    "huggingface": rf"hf_{_B62}{{34,}}",
    "groq": rf"gsk_{_B62}{{48,}}",
    "xai": rf"xai-{_B62}{{60,}}",
    "stripe": rf"[sr]k_(?:live|test)_{_B62}{{20,}}|whsec_[A-Za-z0-9+/]{{24,}}=*",
    "shopify": r"shp(?:at|ca|pa|ss)_[0-9a-fA-F]{32}",
    "sendgrid": rf"SG\.{_URL64}{{20,}}\.{_URL64}{{40,}}",
    "grafana": rf"glsa_\w{{40,}}|glc_{_B64}{{32,}}=*|eyJrIjoi{_B64}{{50,}}=*",
    "newrelic": r"NR(?:AK|II|IQ)-[A-Za-z0-9_-]{27,}",
    "sentry": r"sntry[su]_[A-Za-z0-9+/=_]{60,}",
    "dynatrace": r"dt0[a-z]\d\d\.[A-Z0-9]{24}\.[A-Z0-9]{64}",
    "databricks": rf"dapi{_HEX}{{32}}(?:-\d)?",
    "atlassian": r"AT[AC]TT3[A-Za-z0-9_=-]{100,}",
    "linear": rf"lin_api_{_B62}{{40,}}",
    "notion": rf"ntn_{_B62}{{40,}}",
    "postman": rf"PMAK-{_HEX}{{24}}-{_HEX}{{34}}",
    "planetscale": r"pscale_(?:tkn|pw|oauth)_[\w.-]{32,}",
    "supabase": rf"sbp_{_HEX}{{40}}|sb_secret_{_URL64}{{20,}}",
    "circleci": r"CCI(?:PAT|PRJ)_\w{50,}",
    "buildkite": rf"bk(?:ua|ar|ct|pt)_{_B62}{{40,}}",
    "sonar": rf"sq[apu]_{_HEX}{{40}}",
    "openshift": rf"sha256~{_URL64}{{43}}",
    "jwt": rf"eyJ{_URL64}{{8,}}\.eyJ{_URL64}{{8,}}\.{_URL64}{{16,}}",
}

_WORD = r"""[^\s"'\\;&|<>()`]+"""
_ARGUMENT = rf"""(?:'([^'\n]+)'|\\?"([^"\\\n]+)\\?"|({_WORD}))"""
_SAME_COMMAND = r"[^\n;&|]*?"
_SCHEME = r"""[A-Za-z]://[^\s:/@"'<>\[\\]*"""
# In each of these, the secret is the group that matched, and the rest says that it is one.
_IN_CONTEXT = [
    ("url-password", rf"""{_SCHEME}:([^\s/"\\]+|[^\s/"\\\d][^\s"\\@]*)@[\w\[$%{{/]"""),
    ("url-password", rf"https?://({_B62}{{32,}})@\w"),
    ("url-password", r"""jdbc:oracle:\w+:\w+/([^\s"'\\@]+)@"""),
    ("url-password", r"""\w:([^\s:"'\\]+)@(?:tcp|unix)\("""),
    (
        "authorization",
        r"""(?i)authorization\\*["']?\]?[ \t]*[:=][ \t]*\[?\\*["']?"""
        r"(?:basic|bearer|token|negotiate|ntlm|apikey|api-key|key|splunk|ssws|bot|geniekey|oauth) +"
        r"([\w.~+/:-]+=*)",
    ),
    (
        "authorization",
        r"""(?i)authorization\\*["']?[ \t]*[:=][ \t]*\\*["']?([\w.+/-]{20,}=*)(?:$|[\s"'\\])""",
    ),
    ("authorization", r"\b[Bb]earer +([\w.~+/-]{20,}=*)"),
    ("cookie", r"""(?i)\bcookie: *[\w.-]+=([^\s"'\\;]{16,}(?:; [\w.-]+=[^\s"'\\;]{16,})*)"""),
    ("signature", r"(?i)(?:[?&]|\\u0026)(?:sig|signature|x-amz-signature|x-goog-signature)=([\w%+/=-]{24,})"),
    ("webhook", rf"hooks\.slack\.com/(?:services|workflows|triggers)/(?:[A-Z0-9]+/)+({_B62}{{20,}})"),
    ("webhook", rf"discord(?:app)?\.com/api/webhooks/\d+/({_URL64}{{50,}})"),
    ("webhook", r"qyapi\.weixin\.qq\.com/cgi-bin/webhook/send\?key=([0-9a-f-]{36})"),
    (
        "aws",
        rf"""(?:AKIA|ASIA)[A-Z0-9]{{16}}(?:[ \t]+\d{{4}}-[\w:+-]+)?[\s,:"']+({_B64}{{40}})(?:$|[\s,"'\\])""",
    ),
    ("aws", rf"(?i)secret[_ ]?access[_ ]?key[ \t|=:]+({_B64}{{40}})"),
    ("key", rf"(?:Unseal|Recovery) Key \d+: ({_B64}{{40,}}=*)"),
    ("token", r"""(?i)secret[_-]id[ \t"'\\=:]+([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"""),
    # This is a row of a table with two columns, as Vault prints them.
    ("credential", r"(?im)^[\w-]*(?:password|secret|token|(?:api|secret)_?key)  +([\w+/=]{10,})[ \r]*$"),
    ("password-hash", r"(\$(?:2[aby]|[156y]|apr1|argon2id?)\$[\w./$=,+]{20,})"),
    ("password", rf"\b(?:mysql|mariadb)[\w-]* (?:{_SAME_COMMAND} )?-p{_ARGUMENT}"),
    ("password", rf"\b(?:sshpass|(?:docker|podman|az|oc) login)(?: {_SAME_COMMAND})?? -p +{_ARGUMENT}"),
    ("password", rf"\bredis-cli(?: {_SAME_COMMAND})?? -a +{_ARGUMENT}"),
    ("password", rf"""\bcurl(?: {_SAME_COMMAND})?? (?:-u|--user) *\\?["']?[\w.@-]+:({_WORD})"""),
    ("password", r"(?i)\b(?:identified (?:with \w+ )?by|password) '([^'\n]+)'[ \t]*(?:[;\"\\]|(?m:\r?$))"),
    ("password", rf"\blogin +\S+ +password +({_WORD})[ \t\r]*(?:\x22|(?m:$))"),
    ("password", rf"(?m)^[ \t]*(?:requirepass +|masterauth +|password(?:  +|\t+))({_WORD})[ \t\r]*$"),
    ("password", r"(?i)\b(?:create|alter) (?:user|role) [^\n;]*?\b(?:password|identified by) '([^'\n]+)'"),
    ("password", rf"\bmachine +\S+ +password +({_WORD}) +login\b"),
    # This is a line of a .pgpass file.
    (
        "password",
        r"(?m)^(?:\*|[\w.-]+):(?:\*|[56]43\d|25060):(?:\*|[A-Za-z][\w-]*):[A-Za-z][\w.@-]*:(\S+)\r*$",
    ),
    ("password", rf"(?m)(?:--requirepass|--masterauth|^[ \t]*(?:bindpw|rootpw|auth_pass)) +{_ARGUMENT}"),
    (
        "password",
        r"\b(?:(?:DB|PG|SSH|SMTP)?PASS|REDISCLI_AUTH|\w+_SALT|\w*ERLANG_COOKIE)=([^\s\"'\\;&|]{6,})",
    ),
    ("password", rf"\bENV +\w*(?:PASSWORD|SECRET|TOKEN) +{_ARGUMENT}"),
    ("password", r"\bdefine\( *'\w*(?:PASSWORD|SECRET|_SALT|AUTH_KEY)', *'([^'\n]+)'"),
    ("password", r"temporary password is generated for \S+ (\S+)"),
    ("password", r"(?i)<(?:\w*password|passphrase|\w*secret|apikey)>([^<\n]+)</"),
]
VENDOR_KINDS = frozenset(_VENDORS) | {"private-key"}
_DIGIT = re.compile(rb"\d")
_DIGEST = re.compile(rb"sha\d+:")
# A sentence can follow "Bearer" too. A credential has a digit, or a capital after its first letter.
_NOT_A_WORD = re.compile(rb"\d|.[A-Z]")


@cache
def _compiled() -> tuple[Any, list[tuple[str, Any]]]:
    """Return a filter that says in one pass which patterns occur in a text, and the patterns."""
    sources = [(kind, rf"(?:\b|_)({pattern})") for kind, pattern in _VENDORS.items()] + _IN_CONTEXT
    options = linear_options()
    options.max_mem = 32 << 20
    any_of = re2.Set.SearchSet(options)
    for _, source in sources:
        any_of.Add(source.encode())
    any_of.Compile()
    return any_of, [(kind, compile_linear(source)) for kind, source in sources]


def find(text: bytes) -> Iterator[Span]:
    any_of, patterns = _compiled()
    for number in sorted(any_of.Match(text) or ()):
        kind, pattern = patterns[number]
        for found in pattern.finditer(text):
            start, end = found.span(found.lastindex)
            if number < len(_VENDORS) or _is_secret(kind, text, start, end):
                yield Span(start, end, kind)


def _is_secret(kind: str, text: bytes, start: int, end: int) -> bool:
    if kind == "password-hash":
        return True
    if kind == "url-password" and _DIGEST.match(text, end + 1):  # It is an image, as in name:tag@sha256:...
        return False
    if text.endswith(b"//user:password", 0, end):  # It is an example, as in an error message.
        return False
    if kind == "credential" and not _DIGIT.search(text, start, end):
        return False
    if kind == "authorization" and not _NOT_A_WORD.search(text, start, end):
        return False
    return not is_stand_in(text[start:end].decode())
