"""Killing servers between an alert's commit and its delivery."""

import random
import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
from sqlalchemy import select, update

from nearcase.features.webhooks.receivers import add_receiver
from nearcase.runtime.database.connections import Database
from nearcase.runtime.database.schema import metadata
from nearcase.runtime.tables import jobs
from tests.support.live import LiveServer, eventually
from tests.support.receiver import ReceiverProcess
from tests.support.service import SEVERE, Service


def kill_servers(url, bundle, folder, kills):
    """The scores of the stored alerts, and those of the events received. Two servers run, and are killed."""
    chance = random.Random(0)
    with closing(ReceiverProcess(folder)) as receiver:
        with Service(url, bundle) as service:
            key = service.key("steward")
            receiver.behave(secret=service.operate(add_receiver, receiver.url, "north").secret, delay=0.1)
        receiver.start()
        answered_ids = set()
        for _ in range(kills // 2):
            servers = [LiveServer(folder, "--database", url) for _ in range(2)]
            with servers[0], servers[1], ThreadPoolExecutor(2) as threads:
                loads = [threads.submit(_score_until_killed, one.client(key)) for one in servers]
                for server in servers:
                    time.sleep(chance.uniform(0.4, 1))
                    server.kill()
                answered_ids.update(*(one.result() for one in loads))
            # The leases of the dead would otherwise take ten seconds to end.
            with Database(url) as database, database.writing() as connection:
                connection.execute(update(jobs).values(leased_until=None))
        receiver.behave(delay=0)
        with Service(url) as service:
            eventually(lambda: not service.count("webhook_deliveries"))
            stored = select(metadata.tables["alerts"].c.score_id)
            alerts = set(service.database.read(lambda connection: connection.scalars(stored).all()))
        assert answered_ids <= alerts
        return alerts, {one["data"]["score_id"] for one in receiver.events.values()}


def _score_until_killed(client):
    score_ids = []
    with suppress(httpx.TransportError):
        while True:
            score_ids.append(client.score(SEVERE, secrets.token_hex(8))["id"])
            time.sleep(0.02)
    return score_ids
