"""RETURNN's `returnn.torch.updater`."""

from returnn_runtime.optim.build import exempt_module_types as wrap_user_blacklist_wd_modules

__all__ = ["wrap_user_blacklist_wd_modules"]
