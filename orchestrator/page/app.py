"""The page's routes. A GET only reads."""

from dataclasses import dataclass
from urllib.parse import parse_qsl

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from orchestrator.council.services import Services
from orchestrator.domain.errors import CouncilError
from orchestrator.domain.executions import Execution
from orchestrator.page.actions import ACTIONS, Actions, Outcome
from orchestrator.page.diffs.marking import MOST_LINES
from orchestrator.page.rendering import render
from orchestrator.page.views.listing import list_runs
from orchestrator.page.views.run import patch_file, read_run
from orchestrator.page.views.spend import read_spend
from orchestrator.support.files import digest
from orchestrator.support.threads import off_loop, off_loop_quick

_REFRESH = "X-Shown-Version"
"""The script sends it when it asks for a page again."""
# Colours take most of a long diff's time, so the rest of them come with the first refresh.
_COLOURED_AT_FIRST = 600
_LONGEST_FORM = 100_000


def build_app(services: Services, home: str) -> Starlette:
    pages = _Pages(services, Actions(services), home)
    routes = [
        Route(home, pages.runs),
        Route(home + "spend", pages.spend),
        Route(home + "runs/{id}", pages.run),
        Route(home + "runs/{id}/patch", pages.patch),
        Route(home + "runs/{id}/{action}", pages.act, methods=["POST"]),
    ]
    problems = dict.fromkeys((HTTPException, CouncilError, Exception), pages.problem)
    return Starlette(routes=routes, exception_handlers=problems)


@dataclass(frozen=True, slots=True)
class _Pages:
    services: Services
    actions: Actions
    home: str

    async def runs(self, request: Request) -> Response:
        query, given = request.query_params.get("q", ""), request.query_params.get("page", "")
        page = max(int(given), 1) if given.isdecimal() and len(given) < 10 else 1
        listing = await off_loop(list_runs, self.services, query, page)
        return HTMLResponse(await off_loop(render, "runs.html", home=self.home, listing=listing))

    async def spend(self, _: Request) -> Response:
        routing = await self.services.get(lambda s: s.routing)
        spend = await off_loop(read_spend, await routing.inputs(discover=False))
        return HTMLResponse(await off_loop(render, "spend.html", home=self.home, spend=spend))

    async def run(self, request: Request) -> Response:
        execution = await self._execution(request)
        outcome = self.actions.outcome(execution, request.query_params.get("outcome"))
        return await off_loop(self._run, execution, outcome, request.headers.get(_REFRESH))

    async def patch(self, request: Request) -> Response:
        execution = await self._execution(request)
        if (file := await off_loop(patch_file, self.services, execution)) is None:
            raise HTTPException(404, "This run has no patch, or it was cleaned up.")
        return Response(
            await off_loop(file.read_bytes),
            media_type="text/plain",
            headers={"Content-Disposition": f'attachment; filename="{execution.id}.patch"'},
        )

    async def act(self, request: Request) -> Response:
        execution, name, body = await self._execution(request), request.path_params["action"], b""
        if name not in ACTIONS:
            raise HTTPException(404)
        async for chunk in request.stream():
            if len(body := body + chunk) > _LONGEST_FORM:
                raise HTTPException(413, "That answer is too long; shorten it.")
        form = dict(parse_qsl(body.decode(errors="replace")))
        key = await self.actions.perform(name, execution, form)
        return RedirectResponse(f"{self.home}runs/{execution.id}?outcome={key}", 303)

    def problem(self, _: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            status, heading = error.status_code, "That cannot be shown"
            is_bare = error.detail == HTTPException(status).detail
            advice = "There is no such page." if is_bare else error.detail
        else:
            status, heading = 500, "The page could not be read"
            is_known = isinstance(error, CouncilError)
            advice = str(error) if is_known else "The terminal that runs the page has the cause."
        page = render("problem.html", home=self.home, heading=heading, advice=advice)
        return HTMLResponse(page, status)

    async def _execution(self, request: Request) -> Execution:
        """Not through `Lookup`, which writes when it meets an orphan."""
        given = request.path_params["id"]
        if execution := await off_loop_quick(self.services.executions.get, given):
            return execution
        raise HTTPException(404, f"There is no run `{given[:80]}` in this data directory.")

    def _run(self, execution: Execution, outcome: Outcome | None, shown: str | None) -> Response:
        version = self._version(execution, outcome)
        if version and version == shown:
            return Response(status_code=204)
        view = read_run(
            self.services, execution, _COLOURED_AT_FIRST if shown is None else MOST_LINES
        )
        version = "" if view.lacks_colours and shown is None else version
        page = render("run.html", home=self.home, view=view, outcome=outcome, version=version)
        return HTMLResponse(page)

    def _version(self, execution: Execution, outcome: Outcome | None) -> str:
        """Of a page that stays as it is until one of these changes. Empty while something runs."""
        related = [execution, *self.services.executions.based_on(execution.id)]
        return digest(repr(related), repr(outcome)) if all(e.result for e in related) else ""
