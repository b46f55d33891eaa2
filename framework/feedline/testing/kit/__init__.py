"""The conformance kit: what one plugin promises."""
