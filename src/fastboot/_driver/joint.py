"""How a test allows for having many entries."""

from typing import NamedTuple

from fastboot import _checks
from fastboot._driver.cluster_mass import Adjacency, ClusterRule
from fastboot._inference.joint import ADJUSTMENTS


class Adjustment(NamedTuple):
    """The user's `adjust`, with the settings of a cluster-mass test."""

    name: str | None = None
    clusters: ClusterRule | None = None

    @classmethod
    def of(
        cls, adjust: str | None, threshold: object, adjacency: Adjacency, alternative: str
    ) -> "Adjustment":
        if adjust is not None:
            adjust = _checks.choice("adjust", adjust, (*ADJUSTMENTS, "cluster"))
        return cls(adjust, ClusterRule.of(adjust, threshold, adjacency, alternative))

    @property
    def is_joint(self) -> bool:
        """Whether it reads all the entries of each replicate together, and not only p-values."""
        return self.name in ("max-t", "cluster")

    def with_unordered_axes(self, n_axes: int) -> "Adjustment":
        clusters = self.clusters and self.clusters._replace(n_unordered_axes=n_axes)
        return self._replace(clusters=clusters)


NO_ADJUSTMENT = Adjustment()
