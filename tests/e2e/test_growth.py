"""What people do all day reads no more of a large database than of a small one."""

from tests import growth
from tests.web import served

CALLS = 6000


async def test_no_statement_on_a_common_path_reads_through_the_stored_calls(slack):
    s, heavy = slack, []
    async with served(s) as api:
        await growth.grown(s, api, CALLS)
        for name, path in growth.paths(s, api).items():
            with growth.counting() as work:
                await path()
            assert work, name
            # A list of 100 conversations costs less than this, and reading one channel's copies costs more.
            heavy += [
                (name, count, " ".join(sql.split())[-420:])
                for sql, count in work.items()
                if count > CALLS / 10
            ]
    assert not heavy, "\n".join(map(str, heavy))
