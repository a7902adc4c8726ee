"""Show the web UI, instead of a JSON problem, to a browser that follows a broken link."""

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from clusterproof_api.csrf import is_navigation
from clusterproof_api.problems import MEDIA_TYPE
from clusterproof_api.web.site import build_page_response


def add_error_pages(app: ASGIApp) -> ASGIApp:
    """Wrap `app` so that a navigation's problem response becomes the page, with its status."""

    async def call_app(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not is_navigation(Headers(scope=scope)):
            return await app(scope, receive, send)
        error_status = 0

        async def send_unless_problem(message: Message) -> None:
            nonlocal error_status
            content_type = Headers(raw=message.get("headers", [])).get("content-type")
            if content_type == MEDIA_TYPE:
                error_status = message["status"]
            if not error_status:
                await send(message)

        await app(scope, receive, send_unless_problem)
        if error_status:
            await build_page_response(error_status)(scope, receive, send)
        return None

    return call_app
