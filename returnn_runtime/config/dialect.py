"""What a config asks of the engine by being written for MiniReturnn, and no key of RETURNN's can say."""

from typing import NamedTuple


class Dialect(NamedTuple):
    """The defaults are RETURNN's."""

    reads_every_key: bool = False
    """In place of those in `extern_data`."""
    deals_to_lanes: bool = False
    drops_last_batch: bool = False
    starts_chunks_at_random: bool = False
    keeps_gradients_over_epochs: bool = False
    """Those that were accumulated since an epoch's last update."""
    has_bare_train_scores: bool = False
    """Whether the learning-rate file also has them without `train_loss_`."""


RETURNN = Dialect()
