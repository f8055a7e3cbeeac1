"""Says which names a new file may have, if a redirect is to create it without asking.

Programs run or obey the files that they find by name, such as a Makefile or a new manifest in a folder that
is applied whole. So only the names of plain data pass.
"""

import re

_TEXT = re.compile(r"(\w[\w.-]*/)*\w[\w.:-]*\.(txt|log|out|err|csv|tsv)")
_STRUCTURED = re.compile(r"\w[\w.:-]*\.(jsonl?|ya?ml)")
_OBEYED = re.compile(
    r"""(.*/)? ( (.*[-_])?(requirements|constraints).*\.txt | CMakeLists\.txt | conanfile\.txt
    | .*compose.*\.ya?ml | .*\.(tf|tofu|tfvars|tftest|pkr)\.json | .*[._-]?(lock|shrinkwrap)\.(json|ya?ml)
    | (package|deno|[tj]sconfig|turbo|nx|cdk|config|kustomization|chart|values|taskfile|helmfile|skaffold
      |serverless|pulumi|pnpm-workspace|mkdocs|clickhouse-client) (\.[\w.-]+)? \.(json|ya?ml) )""",
    re.IGNORECASE | re.VERBOSE,
)


def is_data_file(name: str) -> bool:
    """`name` starts at the channel's folder. JSON and YAML pass only in that folder itself."""
    is_data = len(name) < 256 and (_TEXT.fullmatch(name) or _STRUCTURED.fullmatch(name))
    return bool(is_data) and not _OBEYED.fullmatch(name)
