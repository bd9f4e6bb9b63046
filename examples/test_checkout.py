"""Ordinary httpx code under each reply fault. Run: pytest test_checkout.py"""

import asyncio

import httpx
import pytest

CHARGES = "https://pay.example/v1/charges"


def charge(client, order):
    for _ in range(3):
        try:
            if client.post(CHARGES, json={"order": order}, headers={"Idempotency-Key": order}).is_success:
                return
        except httpx.TransportError:
            pass


async def buy_label(client, url, order, sleep, settle_s):
    for _ in range(3):
        try:
            if (await client.post(url, json={"order": order, "reference": order})).is_success:
                return
        except httpx.TransportError:
            pass
        sleep(settle_s)
        if (await client.get(url, params={"reference": order})).json()["data"]:
            return


@pytest.mark.irrevon(tier="c1", url=CHARGES)
def test_charge(faulty_destination):
    with httpx.Client() as client:
        charge(client, "A-1")
    faulty_destination.assert_effects(1)


@pytest.mark.irrevon(tier="c2")
def test_buy_label(faulty_destination):
    async def main():
        async with httpx.AsyncClient() as client:
            labels = faulty_destination
            await buy_label(client, labels.url, "A-1", labels.sleep, labels.settle_ms / 1000)

    asyncio.run(main())
    faulty_destination.assert_effects(1)
