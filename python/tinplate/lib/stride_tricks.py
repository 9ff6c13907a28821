"""Views with unusual strides."""

from .._views import as_strided, sliding_window_view

__all__ = ["as_strided", "sliding_window_view"]
