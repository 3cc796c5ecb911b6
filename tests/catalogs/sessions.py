"""The catalogs as one user sees them, called below the wire."""

from epsiledger.gateway.catalogs.statements import (
    CatalogSession,
    describe_catalog_query,
    run_catalog_query,
)
from epsiledger.gateway.wire.settings import Settings


class Catalogs:
    def __init__(self, site, user="ana", dataset="clinic", **settings):
        self.site, self.user, self.dataset, self.settings = site, user, dataset, settings

    def _session(self):
        caller = self.site.gateway.caller(self.user)
        shown = Settings.starting(self.user, self.settings).shown(1, 1e-9)
        return CatalogSession(caller, self.dataset, shown, backend_pid=4242)

    def describe(self, sql, oids=()):
        return describe_catalog_query(self.site.gateway, self._session(), sql, oids)

    def run(self, sql, parameters=(), oids=()):
        return run_catalog_query(self.site.gateway, self._session(), sql, parameters, oids)

    def rows(self, sql, *parameters):
        return self.run(sql, parameters).rows
