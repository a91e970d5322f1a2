"""One dedicated endpoint at Together: its price, and the calls that start, stop and delete it.

An endpoint is only a name, and is free. What is billed is its deployment, while that is ready.
The name is random, and is noted in the store's ``endpoints/`` before Together hears of it. Only an
endpoint with such a note is ever changed, and the note goes when the endpoint has gone.
"""

from __future__ import annotations

import asyncio
import json
import re
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from pytest_selfrec.core.errors import ModelUnavailable, NoReply
from pytest_selfrec.core.files import write_atomically
from pytest_selfrec.core.models import Model
from pytest_selfrec.core.redaction import public_url, redact
from pytest_selfrec.core.text import one_line
from pytest_selfrec.providers.base import polling_pauses, retried
from pytest_selfrec.providers.failures import NotFound
from pytest_selfrec.providers.together import Together

T = TypeVar("T")

IDLE_MINUTES = 30
"""After this long with no request, Together itself stops a deployment. It allows no less."""
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 10.0
_SECONDS_TO_START = 3600
ENDPOINTS_FOLDER = "endpoints"
_OUR_NAME = re.compile(r"selfrec-[0-9a-f]{16}")
_READY, _FAILED, _STOPPING, _STOPPED = (
    f"DEPLOYMENT_STATE_{name}" for name in ("READY", "FAILED", "STOPPING", "STOPPED")
)


class Offer(NamedTuple):
    """A way to serve a tuned model. ``weights`` and ``config`` are Together's resource names."""

    weights: str
    config: str
    hardware: str
    hourly: float
    """US dollars."""


class TogetherEndpoint:
    """An endpoint of ours, from before it exists until it is deleted.

    ``start`` may be cancelled at any point: ``stop`` finds whatever it had made.
    """

    def __init__(self, model: Model, note: Path, scope: str, project: str = "") -> None:
        self.model = model
        self.note = note
        self.name = note.stem
        self.token = self.name.removeprefix("selfrec-")
        self.scope = scope
        """Which runs can tell whether the run that made it is over."""
        self.is_stopped = False
        self.was_running = False
        """Whether ``stop`` met a deployment that had yet to be stopped."""
        self.was_ready = False
        """Whether its deployment was ever seen ready, and so billed."""
        self._project = project
        self._id = ""
        self._provider = Together(model)

    @classmethod
    def new(cls, model: Model, store: Path, scope: str) -> Self:
        return cls(model, store / ENDPOINTS_FOLDER / f"selfrec-{secrets.token_hex(8)}.json", scope)

    @classmethod
    def noted_in(cls, store: Path) -> list[Self]:
        """The endpoints of a store's runs, past or present. This sends nothing."""
        found = []
        for note in sorted((store / ENDPOINTS_FOLDER).glob("*.json")):
            # Another run may have just deleted it. One that is damaged proves nothing ours.
            with suppress(OSError, ValueError, KeyError, TypeError):
                facts = json.loads(note.read_bytes())
                model = Model(
                    name=facts["model"],
                    provider="together",
                    model="",
                    base_urls=(facts["url"],),
                    api_key_env=facts["key_variable"],
                    headers=dict(facts["headers"]),
                )
                endpoint = cls(model, note, facts["scope"], facts["project"])
                endpoint.is_stopped = facts["stopped"]
                if _OUR_NAME.fullmatch(endpoint.name):
                    found.append(endpoint)
        return found

    async def cheapest_offer(self, job_id: str) -> Offer:
        """The cheapest hardware that serves a finished tuning job's model. This starts nothing."""
        self._project = await self._call(_project_of)
        offers = await self._call(lambda client: self._offers(client, job_id))
        if not offers:
            raise ModelUnavailable(
                "Together lists no priced hardware that serves its base model. Tune a base that "
                "its dedicated inference supports, or serve the result elsewhere."
            )
        return min(offers, key=lambda offer: offer.hourly)

    async def start(self, offer: Offer, not_yet: Callable[[], None]) -> str:
        """Deploy the model and wait until it is ready. Returns the name that requests give.

        ``not_yet`` is called whenever it is certain that nothing has been billed so far.
        """
        self._write_note()
        endpoint = await self._call(self._find_or_create)
        not_yet()
        deployment = await self._call(lambda client: self._find_or_deploy(client, offer))
        if deployment.inactive_timeout != IDLE_MINUTES:
            raise ModelUnavailable(
                "Together did not take the idle time-out, so a killed run would go on paying. "
                "Start an endpoint yourself, and give its name as 'deployment'."
            )
        # A deployment gets no request until it has a share of its endpoint's traffic.
        await self._route([{"deployment_id": deployment.id, "weight": 1}])
        await self._wait_until_ready(deployment.id, not_yet)
        self.was_ready = True
        return str(endpoint.name)

    async def has_ended(self) -> bool:
        """Whether it has gone, or has run and been stopped. This changes nothing."""
        endpoint = await self._provider.call(self._find)
        if endpoint is None:
            return True
        states = {each.state for each in endpoint.deployments or ()}
        return bool(states) and states <= {_STOPPED, _FAILED}

    async def stop(self) -> None:
        """Return once nothing of it can be billed. Raises ``NoReply`` if that is not certain."""
        if self.note.exists():
            await self._persist(self._scale_to_zero)
        self.is_stopped = True
        if self.note.exists():
            with suppress(OSError):
                self._write_note()

    async def delete(self) -> None:
        """Delete a stopped endpoint. Together allows that only once its replica has drained."""
        pauses = polling_pauses(_FIRST_PAUSE, _LONGEST_PAUSE)
        while self.note.exists():
            deployments = await self._persist(self._scale_to_zero)
            if any(each.state not in (_STOPPED, _FAILED) for each in deployments):
                await asyncio.sleep(next(pauses))
            elif deployments:
                await self._route([])
                for each in deployments:
                    await self._delete_deployment(each.id)

    async def close(self) -> None:
        await self._provider.close()

    async def _offers(self, client: Any, job_id: str) -> list[Offer]:
        job = await client.fine_tuning.retrieve(job_id)
        if not job.api_model_object_id:
            raise ModelUnavailable(
                f"Together has registered no model for the job {job_id}. Run again later."
            )
        model = await client.models.retrieve(job.api_model_object_id, project_id=self._project)
        weights = f"projects/{model.project_id}/models/{model.id}"
        cents = {}
        for kind in (await client.endpoints.hardware.list()).data:
            cents[kind.id] = cents[kind.name] = kind.price_cents_per_hour
        merged, others = list[Offer](), list[Offer]()
        async for config in client.models.configs.list(
            project_id=self._project, reference_model=model.base_model or weights
        ):
            chosen = {selector.key: selector.value for selector in config.selectors or ()}
            hardware = f"{chosen.get('accelerator_count')}x{chosen.get('accelerator_type')}"
            if cents.get(hardware):
                name = f"projects/{config.project_id}/configs/{config.id}"
                offer = Offer(weights, name, hardware, cents[hardware] / 100)
                # The others are made to have adapters attached to an untuned model.
                is_merged = chosen.get("adapter_mode", "disabled") == "disabled"
                (merged if is_merged else others).append(offer)
        return merged or others

    async def _find(self, client: Any) -> Any:
        """The endpoint as Together has it, or ``None``. An answer may have been lost on its way."""
        if self._id:
            from together import NotFoundError

            with suppress(NotFoundError):
                return await client.endpoints.retrieve(self._id, project_id=self._project)
        async for endpoint in client.endpoints.list(project_id=self._project):
            if endpoint.name.rpartition("/")[2] == self.name:
                self._id = endpoint.id
                return endpoint
        return None

    async def _find_or_create(self, client: Any) -> Any:
        endpoint = await self._find(client)
        if endpoint is None:
            endpoint = await client.endpoints.create(project_id=self._project, name=self.name)
            self._id = endpoint.id
        return endpoint

    async def _find_or_deploy(self, client: Any, offer: Offer) -> Any:
        deployments = client.endpoints.deployments
        async for deployment in deployments.list(self._id, project_id=self._project):
            return deployment
        return await deployments.create(
            self._id,
            project_id=self._project,
            name=self.name,
            model=offer.weights,
            config=offer.config,
            autoscaling={"min_replicas": 1, "max_replicas": 1},
            inactive_timeout=IDLE_MINUTES,
        )

    async def _route(self, shares: list[dict[str, Any]]) -> None:
        await self._call(
            lambda client: client.endpoints.update(
                self._id, project_id=self._project, traffic_split=shares, update_mask="trafficSplit"
            )
        )

    async def _wait_until_ready(self, deployment_id: str, not_yet: Callable[[], None]) -> None:
        def look(client: Any) -> Any:
            return client.endpoints.deployments.retrieve(deployment_id, **self._place())

        pauses, began = polling_pauses(_FIRST_PAUSE, _LONGEST_PAUSE), time.monotonic()
        while (status := (await self._call(look)).status).state != _READY:
            not_yet()
            is_late = time.monotonic() - began > _SECONDS_TO_START
            if is_late or status.state in (_FAILED, _STOPPING, _STOPPED):
                said = one_line(redact(status.message or "", *self._provider.secrets()))
                raise ModelUnavailable(
                    f"its endpoint {'took over an hour' if is_late else 'failed'} to start "
                    f"({said or 'Together gave no reason'}). The next run starts another."
                )
            await asyncio.sleep(next(pauses))

    async def _scale_to_zero(self) -> list[Any]:
        """Stop the endpoint's deployments, and return them. If it has none, delete it.

        A deployment that was asked for may still be on its way. Together then refuses either
        the deletion, and the next attempt meets that deployment, or else the deployment.
        """
        call = self._provider.call
        endpoint = await call(self._find)
        deployments = list(endpoint.deployments or ()) if endpoint else []
        for each in deployments:
            if each.state == _FAILED:  # It bills nothing, and may no longer take changes.
                with suppress(NoReply):
                    await self._stop_deployment(each.id)
            elif each.state not in (_STOPPING, _STOPPED):
                self.was_running = True
                self.was_ready |= each.state == _READY
                await self._stop_deployment(each.id)
        if not deployments:
            if endpoint:
                with suppress(NotFound):
                    await call(lambda it: it.endpoints.delete(self._id, project_id=self._project))
            self.note.unlink(missing_ok=True)
        return deployments

    async def _stop_deployment(self, deployment_id: str) -> None:
        await self._provider.call(
            lambda client: client.endpoints.deployments.update(
                deployment_id,
                autoscaling={"min_replicas": 0, "max_replicas": 0},
                update_mask="autoscaling",
                **self._place(),
            )
        )

    async def _delete_deployment(self, deployment_id: str) -> None:
        with suppress(NotFound):
            await self._call(
                lambda client: client.endpoints.deployments.delete(deployment_id, **self._place())
            )

    def _place(self) -> dict[str, str]:
        return {"project_id": self._project, "endpoint_id": self._id}

    async def _call(self, work: Callable[[Any], Awaitable[T]]) -> T:
        return await self._persist(lambda: self._provider.call(work))

    async def _persist(self, attempt: Callable[[], Awaitable[T]]) -> T:
        return await retried(self.model, attempt, patient=True)

    def _write_note(self) -> None:
        facts = {
            "model": self.model.name,
            "url": public_url(self._provider.url()),
            "key_variable": self.model.api_key_env,
            "headers": dict(self.model.headers),
            "scope": self.scope,
            "project": self._project,
            "stopped": self.is_stopped,
        }
        with write_atomically(self.note) as stream:
            json.dump(facts, stream)


async def _project_of(client: Any) -> str:
    """The project that ``TOGETHER_PROJECT_ID`` names, or else the key's own."""
    if client.project_id:
        return str(client.project_id)
    if project := getattr(await client.whoami(), "project", None):
        return str(project.id)
    raise ModelUnavailable(
        "its key belongs to no project, and an endpoint needs one. Set TOGETHER_PROJECT_ID."
    )
