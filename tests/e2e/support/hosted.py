"""A server behind the official Python SDK's authorization server. Usage: hosted.py PORT

The SDK checks the client, the redirect address and PKCE. Whoever asks is taken to consent.
"""

import secrets
import sys
import time

from mcp.server import MCPServer
from mcp.server.auth import provider, settings
from mcp.shared.auth import OAuthToken

ORIGIN = f"http://127.0.0.1:{sys.argv[1]}"


class Provider:
    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        code = secrets.token_hex()
        self.codes[code] = provider.AuthorizationCode(
            code=code,
            client_id=client.client_id,
            expires_at=time.time() + 600,
            **params.model_dump(exclude={"state"}),
        )
        back = str(params.redirect_uri)
        return provider.construct_redirect_uri(back, code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, authorization_code):
        return self._issue(authorization_code)

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.pop(refresh_token, None)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        return self._issue(refresh_token)

    async def load_access_token(self, token):
        return self.access.get(token)

    def _issue(self, grant):
        access, refresh = (f"hosted-secret-{secrets.token_hex()}" for _ in range(2))
        shared = grant.model_dump(include={"client_id", "scopes", "resource"})
        self.access[access] = provider.AccessToken(token=access, **shared)
        self.refresh[refresh] = provider.RefreshToken(token=refresh, **shared)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)


tokens = Provider()
auth = settings.AuthSettings(
    issuer_url=ORIGIN,
    resource_server_url=f"{ORIGIN}/mcp",
    required_scopes=["tools"],
    validate_token_resource=True,
    client_registration_options=settings.ClientRegistrationOptions(enabled=True),
)
server = MCPServer("hosted", auth_server_provider=tokens, auth=auth)


@server.tool()
def expire(refresh_too: bool = False) -> str:
    """Ends the tokens issued so far."""
    tokens.access.clear()
    if refresh_too:
        tokens.refresh.clear()
    return "expired"


server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
