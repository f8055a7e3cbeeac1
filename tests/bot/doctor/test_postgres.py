import asyncio
import json
from contextlib import ExitStack

import aiohttp

from runtime.audit import chain
from runtime.store.instance_lock import instance_lock_at
from runtime.store.location import Postgres
from tests.fakes.chat import until
from tests.fakes.telegram import FakeTelegram
from tests.postgres import PASSWORD, free_port


async def test_it_sees_who_leads_and_disturbs_nobody(examine, postgres, postgres_url):
    with ExitStack() as stack:
        seats = [stack.enter_context(instance_lock_at(Postgres(postgres_url), "run")) for _ in range(3)]
        assert [await instance_lock.take("run") for instance_lock in seats] == [True, False, False]
        async with FakeTelegram() as telegram, aiohttp.ClientSession() as http:
            keys = telegram.config()
            url = f"{keys['api_url']}/bot{keys['token']}/getUpdates"
            poll = asyncio.ensure_future(http.post(url, data={"timeout": "30"}))
            await until(lambda: telegram.polling)
            table = "".join(f"telegram.{key} = {json.dumps(value)}\n" for key, value in keys.items())
            toml = f'{table}http.listen = "127.0.0.1:{free_port()}"'
            with seats[0].engine.begin():  # a write in progress is not waited for
                seen = await examine(toml, DATABASE_URL=postgres_url)
            assert not poll.done()
            poll.cancel()
        seen.one("ok", "A `sayso run` leads now, with 2 standing by")
        seen.one("ok", "up to date")
        seen.one("ok", "is free for HTTP")
        assert not seen.of("fault") and PASSWORD not in seen.text
        other = postgres.database(empty=True)
        seen = await examine(DATABASE_URL=other)
        assert not postgres.query("select from pg_tables where schemaname = 'public'", other)
    seen.one("ok", "No `sayso run` leads now, with none standing by")
    seen.one("ok", "first start will create the tables")
    seen.only("warning", "fsync is off")  # as the tests' server runs


async def test_the_chain_the_schema_and_durability(examine, postgres, postgres_url, monkeypatch):
    async def after(sql):
        postgres.query(sql, postgres_url)
        return await examine(DATABASE_URL=postgres_url)

    entry = {"seq": 1, "prev": chain.GENESIS}
    line = chain.canonical(entry | {"hash": chain.entry_hash(entry)})
    postgres.query(f"alter database {postgres_url.rpartition('/')[2]} set synchronous_commit = off")
    seen = await after(f"insert into auditentry (seq, event, hash, line) values (1, '', '', '{line}')")
    seen.one("ok", "verifies, up to entry 1")
    seen.one("warning", "synchronous_commit is off")
    (await after("update auditentry set line = '{}'")).one("fault", "audit chain is broken")
    monkeypatch.setattr("runtime.maintenance.postgres_checks.SECONDS", -1)
    seen = await after("update alembic_version set version_num = '0001'")
    seen.one("warning", "behind", "pg_dump")
    seen.one("warning", "not read to its end")
    (await after("update alembic_version set version_num = '9999'")).one("fault", "newer sayso")
    (await after("drop table auditentry")).one("fault", "another program's tables")


async def test_a_user_who_may_not_make_tables(examine, postgres):
    postgres.query("create role guest login")
    url = postgres.database(empty=True)
    postgres.query("revoke create on schema public from public", url)
    seen = await examine(DATABASE_URL=url.replace("//sayso:", "//guest:"))
    seen.one("fault", "may not make tables", "GRANT CREATE")


async def test_a_server_that_is_away_and_a_missing_driver(examine, monkeypatch):
    url = f"postgres://sayso:p@s5@127.0.0.1:{free_port()}/bot"
    seen = await examine(DATABASE_URL=url)
    seen.only("fault", "Connection refused", "server is up")
    assert "s5" not in seen.of("fault")[0]
    monkeypatch.setattr("runtime.store.location.find_spec", lambda name: None)
    (await examine(DATABASE_URL=url)).only("fault", "`postgres` extra", "Fix: Install")
