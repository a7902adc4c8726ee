"""Routes that exchange an API key for a session, sign its URLs, and delete it."""

from urllib.parse import unquote

from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import BaseModel

from clusterproof import __version__
from clusterproof_api.auth import parse_bearer_key
from clusterproof_api.csrf import SESSION_COOKIE, SIGNATURE_PARAMETER, is_over_tls
from clusterproof_api.dependencies import Owner, Paths, StoreDep
from clusterproof_store.auth.sessions import SESSION_SECONDS, create_session, delete_session
from clusterproof_store.names import parse_key_name

router = APIRouter(prefix="/session")


class Session(BaseModel):
    key_name: str
    version: str = __version__


@router.get("")
async def get_session(owner: Owner) -> Session:
    return Session(key_name=parse_key_name(owner))


@router.post("")
def sign_in(request: Request, response: Response, store: StoreDep, owner: Owner) -> dict[str, str]:
    """Create a session. Its token is set as a cookie, and its secret is returned."""
    if (key := parse_bearer_key(request)) is None:
        raise HTTPException(403, "a session cookie cannot create a session; send the API key")
    session = create_session(store, owner, key)
    _set_cookie(request, response, session.token, SESSION_SECONDS)
    return {"secret": session.secret}


@router.post("/urls")
def sign_urls(paths: Paths, request: Request) -> dict[str, str]:
    """Return, for each of the percent-encoded `paths`, a URL that needs only the session cookie."""
    if (session := getattr(request.state, "session", None)) is None:
        raise HTTPException(403, "only a session can sign URLs; an API key does not need them")
    return {
        path: f"{path}?{SIGNATURE_PARAMETER}={session.sign_path(unquote(path))}" for path in paths
    }


@router.delete("", status_code=204)
def sign_out(request: Request, response: Response, store: StoreDep, owner: Owner) -> None:
    delete_session(store, request.cookies.get(SESSION_COOKIE, ""), owner)
    _set_cookie(request, response, "", 0)


def _set_cookie(request: Request, response: Response, token: str, max_age: int) -> None:
    is_tls = is_over_tls(request)
    response.set_cookie(
        SESSION_COOKIE, token, max_age, httponly=True, samesite="strict", secure=is_tls
    )
