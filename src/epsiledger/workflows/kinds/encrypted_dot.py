"""The sum over people of one party's encrypted column times another's plain one."""

from pydantic import Field

from epsiledger.errors import QueryRefused
from epsiledger.mechanisms.costs import Price
from epsiledger.policy.datasets import Name
from epsiledger.workflows.homomorphic.specs import EncryptedSpec
from epsiledger.workflows.inputs.factors import Factors
from epsiledger.workflows.inputs.statements import PartySql, sql_of_each
from epsiledger.workflows.inputs.vectors import EXACTLY_SHOWN, Lineup
from epsiledger.workflows.outcomes import Outcome
from epsiledger.workflows.parties.party import Party
from epsiledger.workflows.settings import Setting
from epsiledger.workflows.terms import Terms

_LARGEST_FACTOR = 2**32
# Paillier sends a ciphertext for each id. With more, CKKS would hide the weights less than to 2⁻⁴⁰.
_MOST_IDS = {"paillier": 1_000_000, "ckks": 4_000_000}


class Job(EncryptedSpec):
    """The sum over people of one party's encrypted column times another's column."""

    sql: PartySql = Field(description="For each party, one bounded number for each person.")
    key_holder: Name | None = Field(default=None, description="By default the first party.")

    def terms(self, setting: Setting) -> Terms:
        (key_holder, computer), price = self._roles(), self.usual_price(setting)
        factors = self._factors(setting, price)
        self.check_range(factors.ceiling)
        learned = "Only the sum, with noise. It does not learn who is at the other party."
        exposed = f"Both parties learn the exact sum. {EXACTLY_SHOWN}"
        return Terms(
            summary=f"Add up {factors.named}, over {factors.lineup.whom}, {self.under}. "
            f"{computer} multiplies, and {key_holder} decrypts.",
            price=price,
            released=f"The sum, {'with noise and a 95% interval' if price else 'exactly'}.",
            learns=dict.fromkeys(self.parties, learned if price else exposed),
            disclosures=() if price else (exposed,),
            assumptions=("Each party's noise is enough by itself.",) if price else (),
            bytes=self.key_bytes
            + self.vector_bytes(len(factors.lineup.ids) + 1, None)
            + self.vector_bytes(1, None, is_result=True),
        )

    def rehearse(self, party: Party) -> None:
        super().rehearse(party)
        self._factors(party.setting, party.terms.price).lineup.rehearse(party.name, party.held)

    def run(self, party: Party) -> Outcome | None:
        factors = self._factors(party.setting, party.terms.price)
        scheme = self.join(party, *self._roles())
        own = factors.read(party.name, party.data).tolist()
        noise = factors.noise.draw_in_full() if factors.noise else 0
        # The key holder's noise is one more factor, whose weight is 1.
        if scheme.roles.computes:
            scheme.return_dot([*own, 1], noise)
            return None
        scheme.send_factors([*own, noise])
        return factors.answer("dot_product", scheme.open_dot(factors.ceiling)).outcome()

    def _roles(self) -> tuple[str, str]:
        if not len(self.holders) == len(self.parties) == 2:
            raise QueryRefused("A dot product needs just two parties, each with a dataset.")
        key_holder = self.party_named("key_holder", self.key_holder or self.holders[0])
        return key_holder, next(party for party in self.holders if party != key_holder)

    def _factors(self, setting: Setting, price: Price | None) -> Factors:
        lineup = Lineup(sql_of_each(self.sql, self.holders), setting, _MOST_IDS[self.scheme])
        encodings = {
            party: lineup.fixed_point(party, lineup.only_column(party), _LARGEST_FACTOR, self.exact)
            for party in self.holders
        }
        return Factors.of(lineup, encodings, price)
