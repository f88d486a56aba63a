from merope.views.html import value_as_html

__all__ = ["object_to_html"]

object_to_html = value_as_html
