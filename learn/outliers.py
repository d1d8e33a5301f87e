"""How unlike the labelled faces a face is: drawings, statues, false detections and spoilt pictures."""

import torch
from torch import Tensor

# There may be fewer labelled faces than channels, so no direction is trusted to vary less than this.
RIDGE = 0.3
# In standard deviations beyond the usual distance: where the score starts to rise, and the nearest it is 0.5.
ONSET, LEAST_HALF_WAY = 1.0, 4.8


class OutlierScore:
    """From the Mahalanobis distance to the labelled faces: 0 for a face like them, and towards 1 far from them."""

    def __init__(self, references: Tensor, spoilt: Tensor) -> None:
        """Both have one vector for each face: the labelled ones, and poor pictures of such faces."""
        references = references.cpu()
        self.centre, spread = references.mean(0), references.std(0)
        self.spread = spread.clamp(min=0.1 * float(spread.mean()) + 1e-6)
        standard = (references - self.centre) / self.spread
        covariance = standard.T @ standard / len(standard) + RIDGE * torch.eye(standard.shape[1])
        self.factor = torch.linalg.cholesky(covariance)
        # Each reference is measured as if it had been left out, as new faces are.
        squared = self._distances(references).square()
        own = (squared / (1 - squared / len(standard)).clamp(min=1e-6)).sqrt()
        self.usual, self.reach = own.median(), own.std().clamp(min=1e-3)
        # Where the labelled faces are all alike, a sound face in a poorer picture is many deviations away.
        self.half_way = max(LEAST_HALF_WAY, float(self._deviations(spoilt).median()))

    def __call__(self, vectors: Tensor) -> Tensor:
        excess = (self._deviations(vectors) - ONSET).clamp(min=0)
        return 1 - torch.exp2(-(excess / (self.half_way - ONSET)).square())

    def _deviations(self, vectors: Tensor) -> Tensor:
        return (self._distances(vectors.cpu()) - self.usual) / self.reach

    def _distances(self, vectors: Tensor) -> Tensor:
        standard = (vectors - self.centre) / self.spread
        distances: Tensor = torch.linalg.solve_triangular(self.factor, standard.T, upper=False).norm(dim=0)
        return distances
