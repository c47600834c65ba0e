"""The built-in methods, one in each file or folder. Importing this package registers them."""

# Menus and tables list the methods in the order of these imports.
# isort: skip_file
from diet_core.config.registry import METHODS
from diet_core.methods import diet  # noqa: F401
from diet_core.methods.guarded import method as _guarded  # noqa: F401
from diet_core.methods.mute import method as _mute  # noqa: F401
from diet_core.methods.baselines import gradient_ascent, fine_tuning, salun  # noqa: F401
from diet_core.methods.baselines import scissorhands, gs_lora  # noqa: F401
from diet_core.methods.baselines import null_space, theme_subspace, leace  # noqa: F401

__all__ = ["METHODS"]
