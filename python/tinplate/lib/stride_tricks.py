"""Views with unusual strides."""

from .._views import sliding_window_view

__all__ = ["sliding_window_view"]
