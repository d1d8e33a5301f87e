"""Tells an outage from photos that happen to fail."""

from urllib.parse import urlsplit

from curate.errors import UserError
from curate.fetch.client import PASSING, RETRYABLE, Client
from curate.tables import Row

WITNESSES = 3


class OutageWatch:
    """Holds back passing failures until something shows that the network was up at the time."""

    def __init__(self, client: Client, earlier: list[Row]) -> None:
        self.client = client
        self.held: list[Row] = []
        self.witnesses: dict[str, str] = {}
        for row in earlier:
            self._remember(row)

    def admit(self, row: Row) -> list[Row]:
        """The rows that can now be recorded."""
        if row["reason"] in PASSING:
            self.held.append(row)
            return self._confirmed() if len(self.held) >= self.client.settings.outage_after else []
        if not self._remember(row):
            return [row]
        released, self.held = self.held, []
        return [*released, row]

    def finish(self) -> list[Row]:
        """A few failures with no witness to ask are recorded: they can be retried."""
        return self._confirmed() if self.held and self.witnesses else self.held

    def _remember(self, row: Row) -> bool:
        """A URL that got a definite answer can be asked again, to see whether its host is still up."""
        if row["reason"] in {*RETRYABLE, "bad_url", "placeholder"} or not row["url"]:
            return False
        host = urlsplit(row["url"]).netloc
        self.witnesses.pop(host, None)
        self.witnesses[host] = row["url"]
        if len(self.witnesses) > WITNESSES:
            del self.witnesses[next(iter(self.witnesses))]
        return True

    def _confirmed(self) -> list[Row]:
        if all(self.client.follow(url, "HEAD").reason in PASSING for url in self.witnesses.values()):
            last = self.held[-1]
            raise UserError(
                f"The last {len(self.held)} downloads failed ({last['reason']} at {urlsplit(last['url']).netloc}) "
                "and no other server answers, so the network or the service is down. "
                "Finished downloads are kept and these do not count as failed: run again later."
            )
        released, self.held = self.held, []
        return released
