"""A listener's settings for OAUTHBEARER."""

from security.nodes import OAUTH_MODULE, SECURITY, jaas
from security.provider import AUDIENCE, ISSUER

VALIDATOR = f"{SECURITY}.oauthbearer.OAuthBearerValidatorCallbackHandler"


def checking_tokens(keys_url):
    return {
        "oauthbearer.sasl.jaas.config": jaas(OAUTH_MODULE),
        "oauthbearer.sasl.server.callback.handler.class": VALIDATOR,
        "sasl.oauthbearer.jwks.endpoint.url": keys_url,
        "sasl.oauthbearer.expected.issuer": ISSUER,
        "sasl.oauthbearer.expected.audience": AUDIENCE,
    }


def fetching_tokens(token_url, client, secret):
    return {
        "oauthbearer.sasl.jaas.config": jaas(OAUTH_MODULE, clientId=client, clientSecret=secret),
        "oauthbearer.sasl.login.callback.handler.class": f"{SECURITY}.oauthbearer.OAuthBearerLoginCallbackHandler",
        "sasl.oauthbearer.token.endpoint.url": token_url,
    }


def allowing(*urls):
    """The Java option without which Kafka opens no URL."""
    return f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={','.join(urls)}"
