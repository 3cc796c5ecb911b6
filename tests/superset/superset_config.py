"""A throw-away Superset on loopback, with no cache: every chart asks the gateway every time."""

import os

SECRET_KEY = os.environ["SUPERSET_SECRET_KEY"]
SQLALCHEMY_DATABASE_URI = f"sqlite:///{os.environ['SUPERSET_HOME']}/superset.db?timeout=60"
DATA_CACHE_CONFIG = {"CACHE_TYPE": "NullCache"}
WTF_CSRF_ENABLED = False
TALISMAN_ENABLED = False
RATELIMIT_ENABLED = False
ENVIRONMENT_TAG_CONFIG = {"variable": "SUPERSET_ENV", "values": {}}
